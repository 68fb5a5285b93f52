/** Reads `key=value` pairs with commas or line ends between them. A comma that no `=` follows is a part of a value. */
export function parseLabels(text: string): Record<string, string> {
  const pairs = text.split(/\n|,(?=[^,\n]*=|\s*$)/).filter((pair) => pair.trim());
  return Object.fromEntries(
    pairs.map((pair) => {
      const [key = "", ...value] = pair.split("=");
      if (!key.trim() || value.length === 0) throw new Error(`Write the label “${pair.trim()}” as key=value.`);
      return [key.trim(), value.join("=").trim()];
    }),
  );
}
