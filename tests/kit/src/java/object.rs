//! Any object in the JVM, and the arguments of its methods.

use super::call::{Call, FromJava, Handle};
use super::peer::{JavaPeer, PEER};
use crate::server::admin::escape;
use std::sync::Arc;
use std::time::Duration;

/// An argument of a Java method. Its type selects among overloads.
#[derive(Clone, Debug)]
pub struct Argument(pub(super) String);

impl Argument {
    /// A `String`.
    pub fn text(text: &str) -> Self {
        Self(format!("text:{}", escape(text)))
    }

    /// A `List<String>`.
    pub fn texts(texts: &[impl AsRef<str>]) -> Self {
        Self::sequence("list", texts.iter().map(|text| Self::text(text.as_ref())))
    }

    /// An `int`.
    pub fn int(number: i32) -> Self {
        Self(format!("int:{number}"))
    }

    /// A `long`.
    pub fn long(number: i64) -> Self {
        Self(format!("long:{number}"))
    }

    /// A `long` number of milliseconds, or Redisson's -1 for none. [`unit`](Self::unit) follows it.
    pub fn millis(time: impl Into<Option<Duration>>) -> Self {
        time.into().map_or(Self::long(-1), |time| {
            Self(format!("long:{}", time.as_millis()))
        })
    }

    /// `TimeUnit.MILLISECONDS`.
    pub fn unit() -> Self {
        Self("unit:MILLISECONDS".into())
    }

    /// A `java.time.Duration`.
    pub fn duration(time: Duration) -> Self {
        Self(format!("duration:{}", time.as_millis()))
    }

    /// An object of the same JVM.
    pub fn object(object: &JavaObject) -> Self {
        Self(format!("object:{}", object.handle.0))
    }

    pub(super) fn sequence(kind: &str, items: impl Iterator<Item = Self>) -> Self {
        Self(format!(
            "{kind}:{}",
            items.map(|item| item.0).collect::<Vec<_>>().join(",")
        ))
    }
}

/// A Redisson instance, which shuts down once nothing refers to it.
pub(super) struct Instance {
    pub(super) peer: JavaPeer,
    pub(super) handle: Handle,
    pub(super) main_thread: String,
}

impl Drop for Instance {
    fn drop(&mut self) {
        drop(
            self.peer
                .call::<()>("shutdown", self.handle, "shutdown", &[]),
        );
    }
}

/// An object in the JVM, and the Java thread that calls it. The typed handles all deref to this.
#[derive(Clone)]
pub struct JavaObject {
    /// The instance that made it, and then any others that it uses.
    pub(super) instances: Vec<Arc<Instance>>,
    pub(super) handle: Handle,
    pub(super) thread: String,
}

impl JavaObject {
    /// Calls any public method.
    pub fn call<T: FromJava>(&self, method: &str, arguments: &[Argument]) -> Call<T> {
        self.instances[0]
            .peer
            .call(&self.thread, self.handle, method, arguments)
    }

    /// Calls a method that returns another object.
    pub async fn get(&self, method: &str, arguments: &[Argument]) -> Self {
        // This object's own thread may be blocked in a call.
        let handle = self.on_thread("getters").call(method, arguments).await;
        Self {
            handle,
            ..self.clone()
        }
    }

    /// The same object, called from the thread with this name. Each client has its own set of threads.
    pub fn on_thread(&self, name: &str) -> Self {
        Self {
            thread: format!("{}/{name}", self.instances[0].main_thread),
            ..self.clone()
        }
    }

    /// The calling thread's field in a lock's hash: `<client id>:<thread id>`.
    pub fn owner(&self) -> Call<String> {
        let client = Self {
            handle: self.instances[0].handle,
            ..self.clone()
        };
        self.call_peer("owner", &[Argument::object(&client)])
    }

    pub(super) fn call_peer<T>(&self, method: &str, arguments: &[Argument]) -> Call<T> {
        self.instances[0]
            .peer
            .call(&self.thread, PEER, method, arguments)
    }
}

/// Declares a typed handle around a [`JavaObject`].
macro_rules! typed_handle {
    ($(#[$documentation:meta])* $name:ident) => {
        $(#[$documentation])*
        #[derive(Clone)]
        pub struct $name(pub(super) $crate::JavaObject);

        impl $name {
            /// The same object, called from the Java thread with this name.
            pub fn on_thread(&self, name: &str) -> Self {
                Self(self.0.on_thread(name))
            }
        }

        impl std::ops::Deref for $name {
            type Target = $crate::JavaObject;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}
pub(super) use typed_handle;
