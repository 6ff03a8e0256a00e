// What the browser tests share. Each is started by a test of the program, which gives it the address of a server.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { AxeBuilder } from "@axe-core/playwright";
import { chromium, type Page } from "playwright-core";

export const address = process.argv[2];

/** Fails on any error in the page, on a request to another host, and on a dialog that a script opens. */
export async function visit(test: (page: Page) => Promise<void>, args: string[] = []): Promise<void> {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  await using browser = await chromium.launch({ executablePath, args });
  const page = await (await browser.newContext({ reducedMotion: "reduce" })).newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (it) => it.type() === "error" && !it.text().includes("status of 4") && faults.push(it.text()));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("request", (it) => new URL(it.url()).origin === new URL(address).origin || faults.push(it.url()));
  await page.goto(address);
  try {
    await test(page);
  } catch (error) {
    console.error(await page.locator("body").ariaSnapshot(), faults);
    throw error;
  }
  assert.deepEqual(faults, []);
}

/** In light and dark, on a desktop and on a phone. */
export async function assertAccessible(page: Page): Promise<void> {
  for (const [colorScheme, width] of [
    ["dark", 390],
    ["light", 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const found = violations.flatMap(({ id, nodes }) => nodes.map((it) => `${id}: ${it.html} ${it.failureSummary}`));
    assert.deepEqual(found, [], `${page.url()} in ${colorScheme}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
}

/** Typed where the focus is, one after the other. */
export async function press(page: Page, ...keys: string[]): Promise<void> {
  for (const key of keys) await page.keyboard.press(key);
}

/** Presses Tab until the control with this name has the focus, and then Enter. */
export async function reach(page: Page, role: "button" | "link", name: string): Promise<void> {
  const control = page.getByRole(role, { name, exact: true }).first();
  for (let tabs = 0; !(await control.evaluate((it) => it === document.activeElement)); tabs++) {
    assert(tabs < 40, `Tab does not reach ${name}`);
    await press(page, "Tab");
  }
  await press(page, "Enter");
}
