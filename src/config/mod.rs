//! Reads Redisson's YAML configuration, or a Spring Boot application's, into a [`ClientBuilder`].

mod endpoint;
mod keys;
mod nat;
mod placeholders;
mod problem;
mod report;
mod section;
mod servers;
mod settings;
mod source;
mod spring;
mod tls;
mod yaml;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use self::problem::{Place, Problem};
pub(crate) use self::report::Report;
pub use self::report::{ConfigDecision, ConfigReport};
pub use self::spring::SpringConfig;
use crate::{ClientBuilder, Result};

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;
type Variables = BTreeMap<String, String>;

impl ClientBuilder {
    /// Begins a client from a Redisson YAML file, or from a Spring Boot application's file or folder.
    /// Settings made on the builder afterwards replace the file's. It needs the feature
    /// `redisson-config`.
    ///
    /// A Spring application is read as by [`SpringConfig`], with one exception. If the named file has
    /// a usable `spring.redis.redisson.config` or `file` of its own, whatever else cannot be read is
    /// a [warning](ConfigReport::warnings) and not an error.
    ///
    /// `checkLockSyncedSlaves: false` sets [`ReplicaAck::Off`](crate::ReplicaAck::Off).
    ///
    /// ```no_run
    /// # async fn example() -> redisson_locks::Result<()> {
    /// let client = redisson_locks::ClientBuilder::from_redisson_file("redisson.yaml")?
    ///     .connect()
    ///     .await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`](crate::Error::InvalidInput), with the key and its line, if the file
    /// cannot be read, is larger than 1 MiB, or has a key that is unknown or cannot be honoured. A
    /// `nameMapper`, `credentialsResolver`, custom `natMapper` or Java key store is refused later, on
    /// connecting, unless the builder has been given an equivalent by then.
    pub fn from_redisson_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let as_yaml = || load(&source::text(&source::read_named(path)?), Some(path));
        if !path.is_dir() && !spring::is_properties(path) {
            return Ok(as_yaml()?);
        }
        match SpringConfig::new(path).builder() {
            // YAML is accepted under any name, but a pipe cannot be read again.
            Err(error) if path.is_file() => as_yaml().map_err(|_| error),
            outcome => outcome,
        }
    }

    /// Like [`from_redisson_file`](Self::from_redisson_file), for the text of such a file.
    ///
    /// ```
    /// let yaml = "
    /// singleServerConfig:
    ///   address: redis://${REDIS_HOST:-127.0.0.1}:6379
    /// nameMapper: !<com.example.TenantPrefix> {}
    /// ";
    /// let builder = redisson_locks::ClientBuilder::from_redisson_yaml(yaml)?
    ///     .name_mapper(|name| format!("tenant:{name}"));
    /// # Ok::<(), redisson_locks::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`from_redisson_file`](Self::from_redisson_file).
    pub fn from_redisson_yaml(yaml: &str) -> Result<Self> {
        Ok(load(yaml, None)?)
    }
}

fn variables() -> Variables {
    // A value that is not UTF-8 must not pass for an unset one, whose default would apply.
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    variables.collect()
}

fn load(text: &str, file: Option<&Path>) -> Result<ClientBuilder, Problem> {
    let (start, variables) = (Place::start_of(file), variables());
    source::check_size(text.len(), &start)?;
    spring::load(text, &start, &variables).unwrap_or_else(|| {
        let variable = |name: &str| Some((variables.get(name)?.clone(), Place::variable(name)));
        load_redissons(text, &start, &variable)
    })
}

/// Redisson substitutes in the raw text, so a variable may stand for any piece of YAML.
fn load_redissons(text: &str, start: &Place, variable: Lookup) -> Result<ClientBuilder, Problem> {
    let fill = |text: &str| traced(variable, |env| placeholders::as_redisson(text, env));
    let filled = fill(text).0.map_err(|cause| start.problem(cause))?;
    let start = start.filled_by(text, |line| fill(line).1);
    settings::builder(&yaml::only_document(&filled, &start)?)
}

/// Gives a name's value, and where that is set.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<(String, Place)>;

/// What `fill` returns, and the origins of the values that it asked for.
fn traced<T>(lookup: Lookup, fill: impl FnOnce(Environment) -> T) -> (T, Vec<String>) {
    let origins = RefCell::new(Vec::new());
    let filled = fill(&|name| {
        let (value, place) = lookup(name)?;
        origins.borrow_mut().extend(place.origins());
        Some(value)
    });
    (filled, origins.into_inner())
}
