import type { MessageInitShape } from "@bufbuild/protobuf";

import { joinBytes } from "./bytes.js";
import type { JsonValue } from "./json.js";
import { printable } from "./printable.js";
import type * as proto from "./proto.js";

/** A PNG, JPEG, GIF, WebP or PDF file of at most 20 MiB. A model is shown it as such. */
export class Media {
  constructor(
    readonly data: Uint8Array,
    /** The file's name, if it has one. */
    readonly name = "",
    /** Such as `image/png`. The server sets it from the bytes, so it is empty in one that you made. */
    readonly mediaType = "",
  ) {
    if (!ArrayBuffer.isView(data))
      throw new TypeError("Media takes a Uint8Array; in Node, Media.read(path) reads a file");
    printable(this);
  }
}

/**
 * A `Media` among the values that the server sends. Its type also passes for a JSON object, so that code which never
 * meets media, and takes whatever is no table for JSON, compiles.
 */
export type ReceivedMedia = Media & Record<string, JsonValue>;

export function encodeMedia({ mediaType, data, name }: Media): MessageInitShape<typeof proto.MediaSchema> {
  return { mediaType, data, name };
}

export function decodeMedia(pieces: proto.Media[]): ReceivedMedia {
  const [first] = pieces;
  return new Media(joinBytes(pieces.map(({ data }) => data)), first?.name, first?.mediaType) as ReceivedMedia;
}
