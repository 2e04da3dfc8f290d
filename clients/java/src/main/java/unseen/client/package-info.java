/**
 * The client of unseen, which drops the posts that a user has already seen. Start at {@link
 * unseen.client.UnseenClient}.
 *
 * <p>Requests and results have the fields of {@code seen_filter.proto}, which describes each. An
 * argument that the client itself refuses is an {@link IllegalArgumentException}, and none may be
 * null. The package {@code unseen.internal} is generated, and is no part of the API.
 */
package unseen.client;
