import type { Thread } from "tenter/web";

/** The id of a run that has been started. Its stream is closed, since the page that shows the run opens its own. */
export async function idOfStarted(starting: Promise<Thread>): Promise<string> {
  const thread = await starting;
  thread.close();
  return thread.id;
}
