import { describeStatement, statementBody, statementsPart } from "../accounts/statements.js";
import { at } from "../lib/api.js";
import { href } from "../lib/navigation.js";
import { heading } from "../lib/widgets.js";
import { get } from "./api.js";

export async function statementsPage(me, { name: start }) {
  if (!start) {
    const read = (paging) => get("/statements", paging);
    const listed = await statementsPart(read, (each) => href("statements", each));
    return [heading("Statements", "One for each billing period."), listed];
  }
  const read = (paging) => get(at`/statements/${start}`, paging);
  const statement = await read();
  return [
    heading(`Statement ${statement.number}`, `Of ${me.user}, for ${describeStatement(statement)}`),
    await statementBody(statement, read),
  ];
}
