package tenter;

import com.google.protobuf.ByteString;
import com.google.protobuf.Timestamp;
import java.lang.reflect.Type;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import tenter.proto.Data;
import tenter.proto.FrameColumn;
import tenter.proto.Reference;
import tenter.proto.TableSettings;

/** Converts between objects, values and their messages. */
final class Values {
    private Values() {}

    /** Applies the rule in the comment on {@link Value}. */
    static Value of(Object object) {
        if (object instanceof Value value) {
            return value;
        }
        return object instanceof String text ? new Text(text) : new Json(JsonCodec.write(object));
    }

    static <T> T decode(Value value, Type type) {
        if (type instanceof Class<?> kind && Value.class.isAssignableFrom(kind)) {
            if (!kind.isInstance(value)) {
                throw new IllegalArgumentException(
                        "the value is " + value.getClass().getSimpleName() + ", and not " + kind.getSimpleName());
            }
            @SuppressWarnings("unchecked") // The type is that of T, and was just checked.
            T same = (T) value;
            return same;
        }
        if (value instanceof Json json) {
            return JsonCodec.read(json.document(), type);
        }
        if (value instanceof Text text) {
            return JsonCodec.read(JsonCodec.write(text), type);
        }
        if (value instanceof Frame frame) {
            return JsonCodec.read(JsonCodec.write(frame.rows()), type);
        }
        throw new IllegalArgumentException(
                "a " + value.getClass().getSimpleName() + " cannot be read as " + type.getTypeName());
    }

    /** Returns the characters of text or JSON, and none for anything else. */
    static String textOf(Optional<Value> value) {
        return value.filter(v -> v instanceof Text || v instanceof Json)
                .map(Value::toString)
                .orElse("");
    }

    static tenter.proto.Value toInput(Object object) {
        tenter.proto.Value.Builder input = tenter.proto.Value.newBuilder();
        if (object instanceof Reference reference) {
            return input.setReference(reference).build();
        }
        Value value = of(object);
        if (value instanceof Text text) {
            input.setText(text.text());
        } else if (value instanceof Json json) {
            input.setJson(json.document());
        } else if (value instanceof Table table) {
            input.setTable(toMessage(table));
        } else if (value instanceof Media media) {
            input.setMedia(toMessage(media));
        } else {
            throw new IllegalArgumentException("a Frame is for workers; send a Table");
        }
        return input.build();
    }

    /** Makes one value of pieces that are all of one kind. */
    static Value join(List<tenter.proto.Value> pieces) {
        tenter.proto.Value first = pieces.get(0);
        return switch (first.getKindCase()) {
            case TEXT -> new Text(join(pieces, tenter.proto.Value::getTextBytes).toStringUtf8());
            case JSON -> new Json(join(pieces, tenter.proto.Value::getJsonBytes).toStringUtf8());
            case TABLE ->
                new Table(
                        first.getTable().getFormat(),
                        join(pieces, piece -> piece.getTable().getData()),
                        first.getTable().getSettings());
            case MEDIA ->
                new Media(
                        first.getMedia().getName(),
                        first.getMedia().getMediaType(),
                        join(pieces, piece -> piece.getMedia().getData()));
            default -> throw new IllegalStateException("the value is of a kind that this client does not know");
        };
    }

    private static ByteString join(List<tenter.proto.Value> pieces, Function<tenter.proto.Value, ByteString> bytesOf) {
        return ByteString.copyFrom(pieces.stream().map(bytesOf).toList());
    }

    static Data toData(Object object) {
        Data.Builder data = Data.newBuilder();
        Value value = of(object);
        if (value instanceof Text text) {
            data.setText(text.text());
        } else if (value instanceof Json json) {
            data.setJson(json.document());
        } else if (value instanceof Frame frame) {
            data.setFrame(toMessage(frame));
        } else if (value instanceof Media media) {
            data.setMedia(toMessage(media));
        } else {
            throw new IllegalArgumentException("a worker returns a table as a Frame, and not as a Table");
        }
        return data.build();
    }

    static Value fromData(Data data) {
        return switch (data.getKindCase()) {
            case TEXT -> new Text(data.getText());
            case JSON -> new Json(data.getJson());
            case FRAME ->
                new Frame(data.getFrame().getColumnsList().stream()
                        .map(Values::fromMessage)
                        .toList());
            case MEDIA ->
                new Media(
                        data.getMedia().getName(),
                        data.getMedia().getMediaType(),
                        data.getMedia().getData());
            case KIND_NOT_SET -> new Json("null");
        };
    }

    private static Frame.Column fromMessage(FrameColumn column) {
        return new Frame.Column(column.getName(), column.getKind(), JsonCodec.read(column.getCells(), List.class));
    }

    private static tenter.proto.Table toMessage(Table table) {
        tenter.proto.Table.Builder message =
                tenter.proto.Table.newBuilder().setFormat(table.format()).setData(table.data());
        if (!table.settings().equals(TableSettings.getDefaultInstance())) {
            message.setSettings(table.settings());
        }
        return message.build();
    }

    private static tenter.proto.Media toMessage(Media media) {
        return tenter.proto.Media.newBuilder()
                .setName(media.name())
                .setMediaType(media.mediaType())
                .setData(media.data())
                .build();
    }

    private static tenter.proto.Frame toMessage(Frame frame) {
        tenter.proto.Frame.Builder message = tenter.proto.Frame.newBuilder();
        for (Frame.Column column : frame.columns()) {
            message.addColumnsBuilder().setName(column.name()).setCells(JsonCodec.write(column.cells()));
        }
        return message.build();
    }

    static Instant toInstant(Timestamp time) {
        return Instant.ofEpochSecond(time.getSeconds(), time.getNanos());
    }
}
