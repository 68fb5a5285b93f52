// Reads the answers that come in pages.

const LARGEST_PAGE = 1000;

export function atLeastOne(option: string, count: number): number {
  if (!(count >= 1)) throw new RangeError(`${option} must be 1 or more`);
  return Math.ceil(count);
}

/** The first page, with the items of later ones added until it has `wanted`. It has a token if more are left. */
export async function joinPages<Page extends { nextPageToken: string }>(
  fetch: (paging: { pageSize: number; pageToken: string }) => Promise<Page>,
  itemsOf: (page: Page) => unknown[],
  wanted: number,
): Promise<Page> {
  const joined = await fetch({ pageSize: Math.min(wanted, LARGEST_PAGE), pageToken: "" });
  const items = itemsOf(joined);
  while (joined.nextPageToken && items.length < wanted) {
    const page = await fetch({
      pageSize: Math.min(wanted - items.length, LARGEST_PAGE),
      pageToken: joined.nextPageToken,
    });
    items.push(...itemsOf(page));
    joined.nextPageToken = page.nextPageToken;
  }
  return joined;
}

export async function* pages<Page extends { nextPageToken: string }>(
  fetch: (pageToken: string) => Promise<Page>,
): AsyncGenerator<Page, void> {
  let pageToken = "";
  do {
    const page = await fetch(pageToken);
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken);
}
