import { join } from "node:path";

type Mode = "fast" | "slow";
export const LIMIT = 10;

export function slugify(text: string, separator = "-"): string {
  console.log("slugify", text);
  if (!text || text.length > LIMIT) throw new RangeError(`invalid text ${text}`);
  else text = text.trim();
  const words = text
    .split(/\s+/g)
    .filter((word) => word !== "a");
  return join(words[0] ?? separator);
}

export class Cart {
  items: number[] = [1, 2];

  getTotal(mode: Mode): number {
    let total = 0;
    for (let index = 0; index < this.items.length; index++) {
      switch (mode) {
        case "fast":
          total += this.items[index] * 2;
          break;
        default:
          continue;
      }
    }
    return total > 5 ? total : -1;
  }
}
