// Create an agent, and watch its first run.

import { assertAccessible, visit } from "./browser.ts";

await visit(async (page) => {
  await page.getByRole("link", { name: "Agents" }).click();
  await page.getByRole("button", { name: "New agent" }).first().click();
  const [name, create] = [page.getByLabel("Name"), page.getByRole("button", { name: "Create agent" })];
  await name.fill("shop");
  await create.click();
  await page.getByRole("alert").getByText("exists already").waitFor();

  await name.fill("tern");
  await page.getByLabel("Template").selectOption("frontend");
  await create.click();
  await page.getByRole("log").getByText("Started: run touch f1").waitFor();
  await page.getByRole("log").getByText("Its first run is over").waitFor();
  await assertAccessible(page);

  await page.getByRole("link", { name: "run touch f1" }).click();
  await page.getByRole("link", { name: "#1" }).waitFor();
  await page.getByRole("button", { name: "Approve and land" }).click();
  await page.getByText("Landed on main.").waitFor();
});
