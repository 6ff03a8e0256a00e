export default async function* (events) {
  const titles = [];
  const stderr = {};
  for await (const { type, data } of events) {
    if (type === "test:stderr") stderr[data.file] = ((stderr[data.file] || "") + data.message).slice(-4000);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details.error;
    const cause = error && (error.cause || error);
    const result = {
      file: data.entryFile || data.file || "",
      titles: [...titles.slice(0, data.nesting), data.name],
      is_suite: data.details.type === "suite",
      is_skipped: Boolean(data.skip || data.todo || data.expectFailure),
      failure_type: error && String(error.failureType),
      error: error && String(("exitCode" in error && stderr[data.file]) || cause.stack || cause).slice(0, 4000),
    };
    yield "::git-agent-test " + JSON.stringify(result) + "\n";
  }
}
