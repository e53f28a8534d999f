import { isSignedIn } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { restoreTheme, showShell } from "./shell.js";
import { signInPage } from "./pages/sign-in.js";

restoreTheme();
if (isSignedIn()) showShell();
else fill(document.body, signInPage(showShell)).querySelector("input").focus();
