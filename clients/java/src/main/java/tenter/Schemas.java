package tenter;

import com.github.victools.jsonschema.generator.CustomDefinition;
import com.github.victools.jsonschema.generator.FieldScope;
import com.github.victools.jsonschema.generator.Option;
import com.github.victools.jsonschema.generator.OptionPreset;
import com.github.victools.jsonschema.generator.SchemaBuilder;
import com.github.victools.jsonschema.generator.SchemaGenerator;
import com.github.victools.jsonschema.generator.SchemaGeneratorConfigBuilder;
import com.github.victools.jsonschema.generator.SchemaVersion;
import com.github.victools.jsonschema.module.jackson.JacksonSchemaModule;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.AnnotatedType;
import java.lang.reflect.Field;
import java.lang.reflect.Type;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** Makes JSON Schemas of Java types. A property is required unless it is an {@code Optional} or {@code @Nullable}. */
final class Schemas {
    private Schemas() {}

    static String of(Type type) {
        return generator().generateSchema(type).toString();
    }

    /** Returns the schema of an object that has a property for each parameter. */
    static String of(List<MethodParameter> parameters) {
        SchemaBuilder types = generator().buildMultipleSchemaDefinitions();
        ObjectNode schema = JsonCodec.MAPPER.createObjectNode().put("type", "object");
        ObjectNode properties = schema.putObject("properties");
        for (MethodParameter parameter : parameters) {
            properties.set(parameter.name(), types.createSchemaReference(parameter.valueType()));
        }
        // Only this fills in the references that were made above.
        ObjectNode definitions = types.collectDefinitions("$defs");
        for (MethodParameter parameter : parameters) {
            ObjectNode property = properties.withObjectProperty(parameter.name());
            parameter.description().ifPresent(text -> property.put("description", text));
            if (parameter.isRequired()) {
                schema.withArrayProperty("required").add(parameter.name());
            }
        }
        schema.put("additionalProperties", false);
        if (!definitions.isEmpty()) {
            schema.set("$defs", definitions);
        }
        return schema.toString();
    }

    /** Goes by the annotation's simple name, since each of several libraries has its own. */
    static boolean isNullable(AnnotatedElement declaration, AnnotatedType type) {
        return Stream.of(declaration.getAnnotations(), type.getAnnotations())
                .flatMap(Arrays::stream)
                .anyMatch(annotation ->
                        annotation.annotationType().getSimpleName().equals("Nullable"));
    }

    private static boolean isNullable(FieldScope scope) {
        Field field = scope.getRawMember();
        return !scope.isFakeContainerItemScope()
                && (field.getType() == Optional.class || isNullable(field, field.getAnnotatedType()));
    }

    /** Makes a new one each time, since its modules keep state that is not safe to share between threads. */
    private static SchemaGenerator generator() {
        SchemaGeneratorConfigBuilder config = new SchemaGeneratorConfigBuilder(
                        SchemaVersion.DRAFT_2020_12, OptionPreset.PLAIN_JSON)
                .with(new JacksonSchemaModule())
                .with(Option.FORBIDDEN_ADDITIONAL_PROPERTIES_BY_DEFAULT, Option.MAP_VALUES_AS_ADDITIONAL_PROPERTIES)
                .without(Option.SCHEMA_VERSION_INDICATOR);
        config.forFields()
                .withRequiredCheck(field -> !isNullable(field))
                .withNullableCheck(field -> isNullable(field) ? true : null);
        // A model writes the properties in this order, so a type can put its reasons before its verdict.
        config.forTypesInGeneral().withPropertySorter((first, second) -> 0);
        config.forTypesInGeneral().withCustomDefinitionProvider((type, context) -> definitionOf(type.getErasedType()));
        return new SchemaGenerator(config.build());
    }

    /** Covers the types whose fields do not say how Jackson writes them. Null leaves a type to the generator. */
    private static CustomDefinition definitionOf(Class<?> type) {
        if (Value.class.isAssignableFrom(type)) {
            throw new IllegalArgumentException(
                    "a " + type.getSimpleName() + " has no JSON Schema; use String, or JsonNode for any JSON");
        }
        ObjectNode schema = JsonCodec.MAPPER.createObjectNode();
        if (type.isEnum()) {
            JsonNode constants = JsonCodec.MAPPER.valueToTree(type.getEnumConstants());
            if (constants.valueStream().allMatch(JsonNode::isString)) {
                schema.put("type", "string");
            }
            return inline(schema.set("enum", constants));
        }
        return type == JsonNode.class ? inline(schema) : null;
    }

    /** Keeps the generator from adding {@code additionalProperties: false}, which would let no object be a JsonNode. */
    private static CustomDefinition inline(ObjectNode schema) {
        return new CustomDefinition(
                schema, CustomDefinition.DefinitionType.INLINE, CustomDefinition.AttributeInclusion.NO);
    }
}
