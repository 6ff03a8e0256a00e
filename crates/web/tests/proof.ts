// Read the proof table of the task `a`, land the task, and read the table again.

import { assertAccessible, reach, visit } from "./browser.ts";

const witness = process.argv[3];

await visit(async (page) => {
  await page.getByRole("link", { name: "answer.py" }).click();
  await page.getByText("1 witness, 1 of 1 mutants detected").waitFor();
  await page.getByRole("row", { name: `${witness} An assertion failed 1` }).waitFor();
  await assertAccessible(page);

  await reach(page, "button", "Approve and land");
  await page.getByText("Landed on main.").waitFor();
  await page.getByRole("cell", { name: witness }).waitFor();
});
