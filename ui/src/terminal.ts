/** Text that was printed for a terminal, made fit for a page. */
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: they are what this file is about.

// Colours and moves; titles and links; character sets and the saving of the cursor; and one whose end is yet to come.
const CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[78=>M]|(?:\[[0-?]*)?$)/g;
const RUBBED_OUT = /[^\n\x08]?\x08|[\x07\x0e\x0f]/gu;
// Control characters, and those that reorder text on the screen.
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Nothing is left out: a character that has no shape is spelt out. */
export const wordForWord = (text: string) =>
  text.replaceAll("\r\n", "\n").replace(UNSEEN, (found) => {
    const code = found.charCodeAt(0).toString(16).padStart(2, "0");
    return code.length > 2 ? `\\u${code}` : `\\x${code}`;
  });

/** Without its codes. Of a line that was drawn again and again, as a progress bar is, the last drawing. */
export function asPrinted(text: string): string {
  const lines = text.replace(CODES, "").replace(RUBBED_OUT, "").split("\n");
  return wordForWord(lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n"));
}
