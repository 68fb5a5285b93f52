// Each view's URL. It is all in the fragment, so the server has one page to serve, and no filter or id reaches a log.
import { useEffect } from "preact/hooks";

import { Store, useStore } from "./store";

export interface Route {
  path: string[];
  query: URLSearchParams;
}

/** An empty or missing value leaves its name out of the URL. */
export type Query = Record<string, string | number | bigint | undefined>;

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function currentRoute(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(query.join("?")) };
}

const route = new Store(currentRoute());
addEventListener("hashchange", () => route.set(currentRoute()));

export function useRoute(): Route {
  return useStore(route);
}

export function href(path: string[], query: Query = {}): string {
  const set = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const search = new URLSearchParams(set).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** The present URL with some of its query changed. */
export function hrefWith(changes: Query): string {
  const { path, query } = route.get();
  return href(path, { ...Object.fromEntries(query), ...changes });
}

/** A run's page, at one of its threads if the id is a child's. */
export function threadHref(threadId: string, query: Query = {}): string {
  const [runId = "", thread] = threadId.split(".");
  return href(["runs", runId], { thread, ...query });
}

export function go(target: string): void {
  location.hash = target;
}

/** As `go`, for changes too small for the Back button, such as a letter typed into a filter. */
export function replace(target: string): void {
  location.replace(target);
  route.set(currentRoute());
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Tenter`;
  }, [title]);
}
