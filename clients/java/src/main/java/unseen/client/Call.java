package unseen.client;

import io.grpc.ClientCall;
import io.grpc.MethodDescriptor;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.StreamObserver;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * One request, ready to be sent in either style. Its request id is fixed, so retries repeat it.
 *
 * @param result turns the reply into what the caller gets
 * @param recovery gives a result in place of an error, if there is one for it
 */
record Call<Q, R, T>(
    MethodDescriptor<Q, R> method,
    Q request,
    Function<R, T> result,
    Function<UnseenException, Optional<T>> recovery) {

  Call(MethodDescriptor<Q, R> method, Q request, Function<R, T> result) {
    this(method, request, result, error -> Optional.empty());
  }

  T await(Connection connection, Duration timeout) {
    R reply;
    try {
      reply =
          ClientCalls.blockingUnaryCall(
              connection.channel(), method, connection.options(timeout), request);
    } catch (StatusRuntimeException error) {
      return recover(error);
    }
    return result.apply(reply);
  }

  CompletableFuture<T> start(Connection connection, Duration timeout) {
    ClientCall<Q, R> call = connection.channel().newCall(method, connection.options(timeout));
    CompletableFuture<T> future =
        new CompletableFuture<>() {
          @Override
          public boolean cancel(boolean mayInterruptIfRunning) {
            boolean cancelled = super.cancel(mayInterruptIfRunning);
            call.cancel("the caller cancelled", null);
            return cancelled;
          }
        };
    ClientCalls.asyncUnaryCall(
        call,
        request,
        new StreamObserver<R>() {
          private R reply;

          @Override
          public void onNext(R value) {
            reply = value;
          }

          @Override
          public void onCompleted() {
            settle(future, () -> result.apply(reply));
          }

          @Override
          public void onError(Throwable error) {
            settle(future, () -> recover(error));
          }
        });
    return future;
  }

  private T recover(Throwable cause) {
    UnseenException error = UnseenException.from(cause);
    return recovery.apply(error).orElseThrow(() -> error);
  }

  private void settle(CompletableFuture<T> future, Supplier<T> outcome) {
    try {
      future.complete(outcome.get());
    } catch (RuntimeException error) {
      future.completeExceptionally(error);
    }
  }
}
