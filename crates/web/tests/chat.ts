// A conversation in which one command is denied and one is allowed.

import assert from "node:assert/strict";
import { assertAccessible, press, reach, visit } from "./browser.ts";

await visit(async (page) => {
  const question = (command: string) => page.getByRole("group", { name: "Approval" }).getByText(command).waitFor();
  await page.getByRole("heading", { name: "Board" }).waitFor();
  await press(page, "g", "c");
  await page.getByText("Talk with an agent").waitFor();
  await press(page, "/");
  await page.keyboard.type("make two files\n");

  await question("touch denied");
  await assertAccessible(page);
  await reach(page, "button", "Deny");
  await question("touch allowed");
  await reach(page, "button", "Allow");
  await page.getByText("<b>One</b> is there.").waitFor();
  await page.getByText("Working…").waitFor({ state: "detached" });

  await page.reload();
  await page.getByText("<b>One</b> is there.").waitFor();
  await page.getByLabel("Message").fill(`and again, for ${page.url()}`);
  await page.getByRole("button", { name: "Send" }).click();
  await page.getByText("<b>One</b> is there.").nth(1).waitFor();

  await page.getByRole("button", { name: "Voice" }).click();
  assert.match(await page.locator(".toast").innerText(), /Voice needs a key/);
});
