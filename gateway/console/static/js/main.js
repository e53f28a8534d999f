import { operator, resume } from "./lib/api.js";
import { restoreTheme } from "./lib/frame.js";
import { showShell } from "./shell.js";
import { returnToPlace, showSignIn } from "./pages/sign-in.js";

restoreTheme();
returnToPlace();
const failure = await resume().catch((error) => error);
if (operator) showShell();
else if (failure?.status !== 401) showSignIn(showShell, failure); // a 401 reloads the page
