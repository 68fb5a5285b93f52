package tenter;

import com.google.protobuf.ByteString;
import com.google.protobuf.MessageLiteOrBuilder;
import java.lang.reflect.Type;
import java.nio.file.Path;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.exc.StreamReadException;
import tools.jackson.core.util.JsonParserDelegate;
import tools.jackson.databind.MapperFeature;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.SerializationFeature;
import tools.jackson.databind.ValueSerializer;
import tools.jackson.databind.cfg.EnumFeature;
import tools.jackson.databind.cfg.JsonNodeFeature;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.module.SimpleModule;

/** Reads and writes JSON, in the form that {@link Schemas} describes. */
final class JsonCodec {
    static final JsonMapper MAPPER = JsonMapper.builder()
            // A toString is for people, and may change.
            .disable(EnumFeature.READ_ENUMS_USING_TO_STRING, EnumFeature.WRITE_ENUMS_USING_TO_STRING)
            .disable(MapperFeature.SORT_PROPERTIES_ALPHABETICALLY)
            // An object with no visible property would otherwise be sent as {}.
            .enable(SerializationFeature.FAIL_ON_EMPTY_BEANS)
            // An amount must reach an approver and a tool with the digits that the model wrote.
            .enable(JsonNodeFeature.USE_BIG_DECIMAL_FOR_FLOATS)
            .addModule(refusing(Table.class, Media.class, Frame.class, MessageLiteOrBuilder.class, ByteString.class))
            .build();

    private JsonCodec() {}

    static String write(Object object) {
        if (object instanceof byte[] || object instanceof Path || object instanceof java.io.File) {
            throw new IllegalArgumentException("send a file as a Media or a Table, or its content as a String");
        }
        try {
            return MAPPER.writeValueAsString(object);
        } catch (JacksonException failure) {
            throw new IllegalArgumentException("cannot be written as JSON: " + failure.getOriginalMessage(), failure);
        }
    }

    static <T> T read(String document, Type type) {
        try (JsonParser parser = new ExactIntegers(MAPPER.createParser(document))) {
            return MAPPER.readValue(parser, MAPPER.constructType(type));
        } catch (JacksonException failure) {
            throw new IllegalArgumentException(
                    "the value does not fit " + type.getTypeName() + ": " + failure.getOriginalMessage(), failure);
        }
    }

    static boolean isValid(String document) {
        try {
            return !MAPPER.readTree(document).isMissingNode();
        } catch (JacksonException malformed) {
            return false;
        }
    }

    /** As JSON, these types would arrive as something that nobody meant. */
    private static SimpleModule refusing(Class<?>... types) {
        ValueSerializer<Object> refusal = new ValueSerializer<>() {
            @Override
            public void serialize(Object value, JsonGenerator generator, SerializationContext context) {
                context.reportMappingProblem(
                        "a %s cannot be part of a JSON value", value.getClass().getSimpleName());
            }
        };
        SimpleModule module = new SimpleModule();
        for (Class<?> type : types) {
            module.addSerializer(type, refusal);
        }
        return module;
    }

    /** Reads 3.0 as an integer, as JSON Schema does, and refuses 3.5. Jackson by itself takes both or neither. */
    private static final class ExactIntegers extends JsonParserDelegate {
        ExactIntegers(JsonParser parser) {
            super(parser);
        }

        @Override
        public int getValueAsInt() {
            checkWhole();
            return super.getValueAsInt();
        }

        @Override
        public long getValueAsLong() {
            checkWhole();
            return super.getValueAsLong();
        }

        private void checkWhole() {
            if (hasToken(JsonToken.VALUE_NUMBER_FLOAT)
                    && getDecimalValue().stripTrailingZeros().scale() > 0) {
                throw new StreamReadException(this, getString() + " is not a whole number");
            }
        }
    }
}
