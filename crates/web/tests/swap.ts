// Someone pushes to a task's branch while its change is being read.

import assert from "node:assert/strict";
import { address, visit } from "./browser.ts";

await visit(async (page) => {
  const land = page.getByRole("button", { name: "Approve and land" });
  await page.goto(`${address}#/tasks/a?tab=changes`);
  await land.waitFor();
  console.log("the branch may move");
  await page.getByText("+pushed later").waitFor();
  await page.getByText('nä"me', { exact: true }).waitFor();
  assert.equal((await land.count()) + (await page.getByText("Verified").count()), 0);
  await page.getByRole("button", { name: "See the new commit" }).click();
  await land.click();
  await page.getByText("Landed on main.").waitFor();
});
