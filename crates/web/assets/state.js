// What all pages share.

export const app = {
  /** @type {Overview | undefined} */
  overview: undefined,
  /** @type {(() => Content) | undefined} */
  dialog: undefined,
  /** @type {{text: string, isBad: boolean} | undefined} */
  toast: undefined,
  /** The names of the actions that are under way.
   * @type {Set<string>} */
  busy: new Set(),
  /** The shell sets these two. */
  redraw() {},
  async reload() {},
};

/** @type {(why: unknown) => string} */
export const messageOf = (why) => (why instanceof Error ? why.message : String(why));

/** Bad news stays until it is dismissed.
 * @type {(text: string, isBad?: boolean) => void} */
export const announce = (text, isBad = false) => {
  const toast = { text, isBad };
  const hide = () => {
    if (app.toast === toast) app.toast = undefined;
    app.redraw();
  };
  app.toast = toast;
  if (!isBad) setTimeout(hide, 6000);
  app.redraw();
};

/** Runs `work` unless it is running, and announces what it returns or throws.
 * @type {(name: string, work: () => Promise<string | undefined>) => Promise<void>} */
export const act = async (name, work) => {
  if (app.busy.has(name)) return;
  app.busy.add(name);
  app.redraw();
  try {
    const said = await work();
    if (said) announce(said);
  } catch (why) {
    announce(messageOf(why), true);
  }
  await app.reload();
  app.busy.delete(name);
  app.redraw();
};

/** @type {(dialog?: () => Content) => void} */
export const show = (dialog) => {
  app.dialog = dialog;
  app.redraw();
};
