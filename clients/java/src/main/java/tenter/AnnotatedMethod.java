package tenter;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Parameter;
import java.lang.reflect.Type;
import java.util.Arrays;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import tenter.proto.FunctionOffer;
import tenter.proto.ToolOffer;
import tools.jackson.databind.JsonNode;

/** Makes a function or a tool of a method that has {@link WorkerFunction} or {@link WorkerTool}. */
final class AnnotatedMethod {
    private final Object target;
    private final Method method;

    private AnnotatedMethod(Object target, Method method) {
        this.target = target;
        this.method = method;
    }

    /** Adds each annotated method of the object, whatever its access. */
    static void offerAll(Object target, Offers offers) {
        Collection<Method> methods = annotatedMethods(target.getClass());
        if (methods.isEmpty()) {
            throw new IllegalArgumentException(
                    target.getClass().getName() + " has no method with @WorkerFunction or @WorkerTool");
        }
        for (Method method : methods) {
            try {
                new AnnotatedMethod(target, method).offer(offers);
            } catch (IllegalArgumentException failure) {
                throw new IllegalArgumentException(
                        method.getDeclaringClass().getName() + "." + method.getName() + ": " + failure.getMessage(),
                        failure);
            }
        }
    }

    /** Looks in the supertypes too, since an override, such as a framework's proxy, does not inherit annotations. */
    private static Collection<Method> annotatedMethods(Class<?> type) {
        Map<String, Method> bySignature = new TreeMap<>();
        withSupertypes(type)
                .flatMap(each -> Arrays.stream(each.getDeclaredMethods()))
                .filter(method -> !method.isBridge())
                .filter(method -> method.isAnnotationPresent(WorkerFunction.class)
                        || method.isAnnotationPresent(WorkerTool.class))
                .forEach(method -> bySignature.putIfAbsent(
                        method.getName() + Arrays.toString(method.getParameterTypes()), method));
        return bySignature.values();
    }

    private static Stream<Class<?>> withSupertypes(Class<?> type) {
        Stream<Class<?>> direct =
                Stream.concat(Stream.ofNullable(type.getSuperclass()), Arrays.stream(type.getInterfaces()));
        return Stream.concat(Stream.of(type), direct.flatMap(AnnotatedMethod::withSupertypes));
    }

    private void offer(Offers offers) {
        if (Future.class.isAssignableFrom(method.getReturnType())
                || CompletionStage.class.isAssignableFrom(method.getReturnType())) {
            throw new IllegalArgumentException("it must wait and return the output, and not a future");
        }
        if (!method.trySetAccessible()) {
            throw new IllegalArgumentException("it is not accessible; open its package to the module `tenter`");
        }
        WorkerFunction function = method.getAnnotation(WorkerFunction.class);
        if (function != null) {
            offerFunction(function, offers);
        }
        WorkerTool tool = method.getAnnotation(WorkerTool.class);
        if (tool != null) {
            offerTool(tool, offers);
        }
    }

    private void offerFunction(WorkerFunction function, Offers offers) {
        FunctionOffer.Builder offer =
                FunctionOffer.newBuilder().setName(nameOr(function.name())).setIdempotent(function.idempotent());
        if (isPlainRecord(method.getReturnType())) {
            offer.setResultSchema(Schemas.of(method.getGenericReturnType()));
        }
        List<MethodParameter> inputs =
                dataParameters().stream().map(MethodParameter::new).toList();
        offers.add(
                offer.build(),
                call -> invoke(call, inputs.stream().map(input -> input.bind(find(input.name(), call.inputs())))));
    }

    private void offerTool(WorkerTool tool, Offers offers) {
        ToolOffer.Builder offer = ToolOffer.newBuilder()
                .setName(nameOr(tool.name()))
                .setDescription(tool.description())
                .setIdempotent(tool.idempotent());
        List<Parameter> parameters = dataParameters();
        if (parameters.size() == 1 && isPlainRecord(parameters.get(0).getType())) {
            Type record = parameters.get(0).getParameterizedType();
            offers.add(
                    offer.setParameters(Schemas.of(record)).build(),
                    call -> invoke(call, Stream.of(Values.<Object>decode(call.arguments(), record))));
            return;
        }
        List<MethodParameter> arguments =
                parameters.stream().map(MethodParameter::new).toList();

        offers.add(offer.setParameters(Schemas.of(arguments)).build(), call -> {
            JsonNode given = call.arguments().as(JsonNode.class);
            return invoke(call, arguments.stream().map(argument -> argument.bind(find(argument.name(), given))));
        });
    }

    private static Optional<Value> find(String name, JsonNode arguments) {
        return arguments.optional(name).map(Values::of);
    }

    /** Finds an input by its key or else by its key's last part, as {@code text} in {@code lead/count.inputs.text}. */
    static Optional<Value> find(String name, Map<String, Value> inputs) {
        if (inputs.containsKey(name)) {
            return Optional.of(inputs.get(name));
        }
        List<String> keys = inputs.keySet().stream()
                .filter(key -> key.endsWith("." + name) || key.endsWith("/" + name))
                .toList();
        if (keys.size() > 1) {
            throw new Failure("data", "ambiguous_input", "`" + name + "` could be any of the inputs " + keys);
        }
        return keys.stream().findAny().map(inputs::get);
    }

    /** Takes a value for each of the {@link #dataParameters}, in order. */
    private Object invoke(Call call, Stream<Object> data) throws Exception {
        Iterator<Object> next = data.toList().iterator();
        Object[] arguments = Arrays.stream(method.getParameterTypes())
                .map(type -> type == Call.class ? call : next.next())
                .toArray();
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException wrapper) {
            if (wrapper.getCause() instanceof Error error) {
                throw error;
            }
            throw wrapper.getCause() instanceof Exception exception ? exception : wrapper;
        }
    }

    private List<Parameter> dataParameters() {
        return Arrays.stream(method.getParameters())
                .filter(parameter -> parameter.getType() != Call.class)
                .toList();
    }

    private String nameOr(String given) {
        return given.isEmpty() ? method.getName() : given;
    }

    private static boolean isPlainRecord(Class<?> type) {
        return type.isRecord() && !Value.class.isAssignableFrom(type);
    }
}
