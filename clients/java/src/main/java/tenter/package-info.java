/**
 * Calls a Tenter server with a {@link tenter.Client}, and gives its agents your own code with a {@link tenter.Worker}.
 *
 * <p>Events, filters and other plain data are the generated classes in {@code tenter.proto}. No argument may be null,
 * unless it is a value that is sent as JSON.
 */
package tenter;
