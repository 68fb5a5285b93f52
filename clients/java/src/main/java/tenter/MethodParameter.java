package tenter;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonPropertyDescription;
import java.lang.reflect.Parameter;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.Optional;

/** A parameter of an annotated method that takes an input or an argument by name. */
final class MethodParameter {
    private final Parameter parameter;
    private final String name;

    MethodParameter(Parameter parameter) {
        this.parameter = parameter;
        JsonProperty property = parameter.getAnnotation(JsonProperty.class);
        if (property != null && !property.value().isEmpty()) {
            name = property.value();
        } else if (parameter.isNamePresent()) {
            name = parameter.getName();
        } else {
            throw new IllegalArgumentException(
                    "its parameters have no names; compile with -parameters, or give each a @JsonProperty");
        }
    }

    String name() {
        return name;
    }

    Optional<String> description() {
        return Optional.ofNullable(parameter.getAnnotation(JsonPropertyDescription.class))
                .map(JsonPropertyDescription::value);
    }

    boolean isRequired() {
        return !isOptional() && !Schemas.isNullable(parameter, parameter.getAnnotatedType());
    }

    /** Returns the declared type, without any {@code Optional} around it. */
    Type valueType() {
        Type declared = parameter.getParameterizedType();
        return isOptional() && declared instanceof ParameterizedType optional
                ? optional.getActualTypeArguments()[0]
                : declared;
    }

    /** Returns what the method is passed for this value, or for none. */
    Object bind(Optional<Value> value) {
        if (value.isEmpty() && isRequired()) {
            throw new Failure("data", "missing_input", "there is no input `" + name + "`");
        }
        Optional<Object> converted = value.map(this::convert);
        return isOptional() ? converted : converted.orElse(null);
    }

    private Object convert(Value value) {

        try {
            return Values.decode(value, valueType());
        } catch (IllegalArgumentException failure) {
            throw new Failure("data", "bad_input", "`" + name + "`: " + failure.getMessage());
        }
    }

    private boolean isOptional() {
        return parameter.getType() == Optional.class;
    }
}
