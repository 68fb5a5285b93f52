package tenter;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Marks a method as a tool for the models of the agents that {@code use} it. {@link Worker.Builder#offer} finds it, and
 * it is called as a {@link Handler} is.
 *
 * <p>The parameters are the model's arguments, and their types give the JSON Schema that the server holds those to. If
 * the only one is a record, its components are the arguments. Each is required unless it is an {@code Optional} or
 * {@code @Nullable}, and {@code @JsonPropertyDescription} describes it to the model. A parameter of the type
 * {@link Call} gets the call, and does not count.
 *
 * <p>A parameter's name is that of its {@code @JsonProperty}, or else its own, which takes {@code javac -parameters}.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface WorkerTool {
    /** The name that the config and the model know it by. The default is the method's. */
    String name() default "";

    /** Tells the model what the tool does. */
    String description();

    /** Whether calling it twice does no harm, so that a call which was cut off is sent again. */
    boolean idempotent() default false;
}
