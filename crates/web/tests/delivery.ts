// With the keyboard alone: add a task, watch a worker take it, read its change and land it.

import assert from "node:assert/strict";
import { assertAccessible, press, reach, visit } from "./browser.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const TITLE = `slowly run echo '${MARKUP}' >note`;

await visit(async (page) => {
  const card = (column: string) => page.getByRole("region", { name: column }).getByRole("link", { name: TITLE });
  const tab = async (name: string, text: string) => {
    await reach(page, "link", name);
    await page.getByText(text).last().waitFor();
    assert.equal(await page.locator("img").count(), 0);
    await assertAccessible(page);
  };
  await page.getByText("No tasks yet").waitFor();
  await assertAccessible(page);

  await press(page, "c");
  await page.getByRole("dialog", { name: "New task" }).waitFor();
  await assertAccessible(page);
  await page.keyboard.type(TITLE);
  await press(page, "Escape");
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  await press(page, "c");
  await page.waitForFunction((typed) => (document.activeElement as HTMLInputElement).value === typed, TITLE);
  await press(page, "Enter");
  await card("Working").waitFor();
  await assertAccessible(page);

  await press(page, "j", "Enter");
  await tab("Transcript", "Working…");
  console.log("the model may answer");
  await page.getByText("Done.").waitFor();
  await page.getByRole("button", { name: "Approve and land" }).waitFor();
  await tab("Changes", `+${MARKUP}`);
  await tab("Overview", "passed");
  await page.getByText("rests on gates alone").waitFor();

  await reach(page, "button", "Approve and land");
  await page.getByText("Landed on main.").waitFor();
  await tab("Changes", `+${MARKUP}`);
  await press(page, "g", "b");
  await card("Done").waitFor();

  await press(page, "/");
  await page.keyboard.type("no such words");
  await page.getByText("No task matches").waitFor();
  await press(page, "Escape", "g", "i");
  await page.getByText("Median, from the first claim").waitFor();
  assert.equal(await page.locator(".figure strong").first().innerText(), "1");
  await assertAccessible(page);

  await press(page, "g", "a");
  await page.getByRole("cell", { name: "100%" }).waitFor();
  await assertAccessible(page);
  await press(page, "j", "Enter");
  await page.getByRole("heading", { name: "Memory" }).waitFor();
  await assertAccessible(page);
});
