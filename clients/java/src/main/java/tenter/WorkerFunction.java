package tenter;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Marks a method as the body of the agents that have {@code kind: function} and name it. {@link Worker.Builder#offer}
 * finds it, and it is called as a {@link Handler} is.
 *
 * <p>Each parameter is one of the thread's inputs, found by its blackboard key or that key's last part. It is read as
 * {@link Value#as(Class)} does. It is required unless it is an {@code Optional} or {@code @Nullable}. A parameter of
 * the type {@link Call} gets the call.
 *
 * <p>If the method returns a record, the server holds the output to that record's schema.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface WorkerFunction {
    /** The name that the config knows it by. The default is the method's. */
    String name() default "";

    /** Whether calling it twice does no harm, so that a call which was cut off is sent again. */
    boolean idempotent() default false;
}
