//! A call that is running in Java, and its outcome.

use crate::{PATIENCE, within};
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use tokio::sync::oneshot;

/// What a Java method threw: its class and message.
#[derive(Clone, Debug)]
pub struct JavaException(pub(super) String);

impl JavaException {
    /// Whether it has this simple class name, such as `IllegalMonitorStateException`.
    pub fn is(&self, class: &str) -> bool {
        self.0
            .split(':')
            .next()
            .and_then(|name| name.rsplit('.').next())
            == Some(class)
    }
}

impl fmt::Display for JavaException {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A call that has been sent. Awaiting it gives the result, and panics if Java threw or takes too long.
#[must_use = "the call runs regardless, but its failure would go unseen"]
pub struct Call<T> {
    pub(super) method: String,
    pub(super) reply: oneshot::Receiver<Result<String, JavaException>>,
    pub(super) result: PhantomData<fn() -> T>,
}

impl<T: FromJava> Call<T> {
    /// Whether the method has returned or thrown.
    pub fn is_finished(&self) -> bool {
        !self.reply.is_empty()
    }

    /// Waits, without a limit, for the result or the exception. The JVM's end counts as an exception.
    pub async fn outcome(self) -> Result<T, JavaException> {
        let ended = |_| JavaException("the JVM has ended".into());
        let value = self.reply.await.map_err(ended)??;
        Ok(T::from_java(&value).unwrap_or_else(|| panic!("{} returned {value}", self.method)))
    }
}

impl<T: FromJava + 'static> IntoFuture for Call<T> {
    type Output = T;
    type IntoFuture = Pin<Box<dyn Future<Output = T> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let call = format!("Java's {}", self.method);
            let outcome = within(PATIENCE, &call, self.outcome()).await;
            outcome.unwrap_or_else(|exception| panic!("{call} threw {exception}"))
        })
    }
}

/// A type that a Java method can return.
pub trait FromJava: Sized {
    /// Reads a value in the peer's notation.
    fn from_java(value: &str) -> Option<Self>;
}

impl FromJava for () {
    fn from_java(_: &str) -> Option<Self> {
        Some(())
    }
}

impl FromJava for bool {
    fn from_java(value: &str) -> Option<Self> {
        value.strip_prefix("boolean:")?.parse().ok()
    }
}

impl FromJava for i64 {
    fn from_java(value: &str) -> Option<Self> {
        value.strip_prefix("long:")?.parse().ok()
    }
}

impl FromJava for String {
    fn from_java(value: &str) -> Option<Self> {
        let text = percent_encoding::percent_decode_str(value.strip_prefix("text:")?);
        text.decode_utf8().ok().map(Self::from)
    }
}

impl<T: FromJava> FromJava for Option<T> {
    fn from_java(value: &str) -> Option<Self> {
        if value == "null:" {
            Some(None)
        } else {
            T::from_java(value).map(Some)
        }
    }
}

impl<T: FromJava> FromJava for Vec<T> {
    fn from_java(value: &str) -> Option<Self> {
        value
            .strip_prefix("list:")?
            .split_terminator(',')
            .map(T::from_java)
            .collect()
    }
}

/// The number of an object that stays in the JVM.
#[derive(Clone, Copy)]
pub(super) struct Handle(pub(super) usize);

impl FromJava for Handle {
    fn from_java(value: &str) -> Option<Self> {
        value.strip_prefix("object:")?.parse().ok().map(Self)
    }
}
