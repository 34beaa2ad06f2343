//! Finds the server that Redisson's starter would use in a Spring Boot application.
//!
//! `files` puts the application's property sources in order, and `properties` looks values up in them.
//! They name either a Redisson configuration, which is read like any other, or a server, which `starter`
//! reads. Whatever may change the server and cannot be decided is a *doubt*, and the first is the error.

mod elsewhere;
mod files;
mod locations;
mod profiles;
mod properties;
mod source;
mod starter;

use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::files::{Files, Loaded, Named};
use self::locations::Folders;
use self::profiles::{ACTIVE, NAME_THEM, Profiles};
use self::properties::{Findings, Layer, Properties, Standing};
use self::source::{Property, Source};
use super::problem::{Place, Problem};
use super::source::{check_size, read_named};
use super::{Variables, keys, settings, yaml};
use crate::builder::Gap;
use crate::{ClientBuilder, Result};

const CONFIG: &str = "spring.redis.redisson.config";
const FILE: &str = "spring.redis.redisson.file";
const EXCLUDE: &str = "spring.autoconfigure.exclude";
/// The top keys that show a file to be an application's.
const ROOTS: [&str; 4] = ["spring", "quarkus", "micronaut", "redisson"];
/// Bounds the items of a list, and the documents of an application.
const MAX_ITEMS: usize = 1000;
const MAX_PROFILES: usize = 100;

/// A Spring Boot application, from whose configuration a client finds the server and database that
/// Redisson's starter uses. It needs the feature `redisson-config`.
///
/// Profile files, imports, placeholders and the environment apply in Spring's order. Java's command line
/// cannot be seen from here, so name the profiles that it activates.
///
/// ```no_run
/// # async fn example() -> redisson_locks::Result<()> {
/// let client = redisson_locks::SpringConfig::new("orders/src/main/resources")
///     .profiles(["prod"])
///     .builder()?
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "nothing is read until `builder` is called"]
pub struct SpringConfig {
    path: PathBuf,
    profiles: Option<Vec<String>>,
    variables: Option<Variables>,
}

impl SpringConfig {
    /// `path` is one of the application's files, their folder, or the project that has them in
    /// `src/main/resources`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            profiles: None,
            variables: None,
        }
    }

    /// The active profiles, like Java's `--spring.profiles.active`. A later one beats an earlier one.
    pub fn profiles(mut self, profiles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.profiles = Some(profiles.into_iter().map(Into::into).collect());
        self
    }

    /// The Java service's environment variables, in place of all those of this process.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let pairs = variables.into_iter();
        let pairs = pairs.map(|(name, value)| (name.into(), value.into()));
        self.variables = Some(pairs.collect());
        self
    }

    /// Reads the configuration. Settings made on the builder afterwards replace the application's.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`](crate::Error::InvalidInput), with the key, the file, the line and the
    /// remedy, if something may change the server or the database and cannot be read from here. A key
    /// prefix of the application's own, or a password that is not given away, is refused later, on
    /// connecting, unless the builder has been given an equivalent by then.
    pub fn builder(&self) -> Result<ClientBuilder> {
        let (mut named, mut folder) = (Named::default(), Some(&*self.path));
        if !self.path.is_dir() {
            let bytes = read_named(&self.path)?;
            let extension = is_properties(&self.path).then_some("properties");
            named.bytes = bytes.len();
            named.sources = files::parse(&bytes, &self.path, extension.unwrap_or("yaml"))?;
            named.has_own_name = standard_name(&self.path).is_none();
            (named.file, folder) = (Some(self.path.clone()), self.path.parent());
        }
        let application = Application {
            start: Place::start_of(Some(&self.path)),
            folders: Folders::around(folder),
            named,
            variables: &self.variables.clone().unwrap_or_else(super::variables),
            profiles: self.profiles.as_ref().map(|names| names.join(",")),
        };
        Ok(application.builder(|| None)?)
    }
}

/// The variables may hold passwords.
impl fmt::Debug for SpringConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpringConfig")
            .field("path", &self.path)
            .field("profiles", &self.profiles)
            .finish_non_exhaustive()
    }
}

pub(super) fn is_properties(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("properties"))
}

/// The name before the extension, if that is one that Spring looks for.
fn searched_stem(file: &Path) -> Option<&str> {
    let (stem, extension) = file.file_name()?.to_str()?.rsplit_once('.')?;
    matches!(extension, "yml" | "yaml" | "properties").then_some(stem)
}

/// If Spring looks for a file of this name by itself, the profile that it is for, if any.
fn standard_name(file: &Path) -> Option<Option<&str>> {
    let stem = searched_stem(file)?;
    let (name, profile) = stem.split_once('-').unzip();
    matches!(name.unwrap_or(stem), "application" | "bootstrap").then_some(profile)
}

/// `None` if `text` is not an application's, and so should be Redisson's own.
pub(super) fn load(
    text: &str,
    start: &Place,
    variables: &Variables,
) -> Option<Result<ClientBuilder, Problem>> {
    let documents = match yaml::unbuilt_documents(text, start) {
        Ok(documents) => documents,
        Err(problem) if text.lines().any(|line| line.starts_with("spring")) => {
            return Some(Err(problem));
        }
        // Redisson's own files need be YAML only once their variables are filled in.
        Err(_) => return None,
    };
    let file = start.file.as_deref();
    let has_own_name = file.and_then(standard_name).is_none();
    // Lines of `key=value` are YAML too, and must not pass for an application's file without keys.
    let needs_a_root = has_own_name || file.is_some_and(is_properties);
    let top = || documents.iter().flat_map(yaml::Node::entries);
    let is_root = |key: &str| ROOTS.iter().any(|root| key.split('.').next() == Some(root));
    if !top().any(|entry| is_root(&entry.key))
        && (needs_a_root || top().any(|entry| keys::is_server_section(&entry.key)))
    {
        return None;
    }
    let application = Application {
        start: start.clone(),
        folders: Folders::around(file.and_then(Path::parent)),
        named: Named {
            file: file.map(Into::into),
            bytes: text.len(),
            sources: Source::of_yaml(&documents),
            has_own_name,
        },
        variables,
        profiles: None,
    };
    Some(application.builder(|| {
        yaml::documents(text, start).ok()?;
        application.named_file_alone()
    }))
}

/// The first of the places where one file may be. Java's working directory is not known, so a second is a doubt.
fn only_place<'p>(places: &'p [PathBuf], findings: &Findings) -> &'p Path {
    if let [first, second, ..] = places {
        findings.doubt(Problem::of_file(first, format_args!(
            "the service may read {second:?} instead: run this from the service's folder, or give an absolute path"
        )));
    }
    &places[0]
}

/// The property that holds or names Redisson's own configuration, in the sources that `count`.
fn redissons_property<'p>(
    properties: &'p Properties,
    count: fn(&Source) -> bool,
) -> Option<(&'static str, &'p Property)> {
    let first =
        |key| properties.first(|source| Some((key, source.get(key).filter(|_| count(source))?)));
    first(CONFIG).or_else(|| first(FILE))
}

struct Application<'a> {
    start: Place,
    folders: Folders,
    named: Named,
    variables: &'a Variables,
    profiles: Option<String>,
}

impl Application<'_> {
    /// A file from which a client can be made `alone` is never refused: its doubts are warnings.
    fn builder(
        &self,
        alone: impl FnOnce() -> Option<ClientBuilder>,
    ) -> Result<ClientBuilder, Problem> {
        let findings = Findings::default();
        let whole = self.read(&findings);
        let mut doubts = findings.doubts.take();
        let is_certain = doubts.is_empty() && matches!(whole, Ok((_, None)));
        let mut builder = match (whole, (!is_certain).then(alone).flatten()) {
            (Ok((builder, key_prefix)), Some(_)) => {
                doubts.extend(key_prefix);
                builder
            }
            (Err(problem), Some(builder)) => {
                doubts.push(
                    problem.and(". Only the named file is used, and Java may lock elsewhere"),
                );
                builder
            }
            (_, None) if !doubts.is_empty() => return Err(doubts.swap_remove(0)),
            (whole, None) => {
                let (mut builder, key_prefix) = whole?;
                let gap = |refusal| Gap::new(refusal, |builder| builder.name_mapper.is_some());
                builder.gaps.extend(key_prefix.map(gap));
                builder
            }
        };
        for problem in doubts.iter().chain(&findings.warnings.take()) {
            builder.report.0.warn(problem);
        }
        Ok(builder)
    }

    /// The builder, and why its keys may lack a prefix.
    fn read(&self, findings: &Findings) -> Result<(ClientBuilder, Option<Problem>), Problem> {
        let mut above = self.above_the_files(self.profiles.as_deref())?;
        if let Some(profile) = self.named.file.as_deref().and_then(standard_name).flatten() {
            // Whoever names a profile's file means that profile, unless the application imports the file.
            let scratch = Findings::default();
            let as_it_is = Files::load(&self.folders, &self.named, above.clone(), &scratch);
            let is_read = |loaded: Loaded| {
                loaded.has_named_file || loaded.profiles.names.iter().any(|name| name == profile)
            };
            if !as_it_is.is_ok_and(is_read) {
                if let Some(others) = above.iter().find_map(|(source, _)| source.get(ACTIVE)) {
                    findings.doubt(others.place.problem(format_args!(
                        "`{ACTIVE}` lacks the profile of the named file: add it, or name the folder"
                    )));
                }
                above = self.above_the_files(Some(profile))?;
            }
        }
        let loaded = Files::load(&self.folders, &self.named, above, findings)?;
        let (properties, profiles) = (loaded.properties, loaded.profiles);
        elsewhere::doubt_other_sources(&properties)?;
        let mut builder = match redissons_property(&properties, |_| true) {
            Some((key, property)) => {
                self.read_redissons(key, property, &properties, loaded.bytes)?
            }
            None => {
                elsewhere::own_server(&properties).map_or(Ok(()), Err)?;
                starter::builder(&properties, &self.folders)?.ok_or_else(|| {
                    let hint = if profiles.are_named { String::new() } else { format!(", or {NAME_THEM}") };
                    self.start.problem(format_args!(
                        "this Spring application sets neither `{CONFIG}`, `{FILE}` nor a server under `spring.data.redis`: use a URL{hint}"
                    ))
                })?
            }
        };
        if !profiles.origins.is_empty() {
            let (report, names) = (&mut builder.report.0, profiles.names.join(", "));
            report.decide("profiles", names.escape_debug(), profiles.origins);
        }
        let key_prefix =
            elsewhere::own_key_prefix(&properties).filter(|_| builder.name_mapper.is_none());
        Ok((builder, key_prefix))
    }

    /// The sources that beat every file, in falling precedence.
    fn above_the_files(&self, profiles: Option<&str>) -> Result<Vec<Layer>, Problem> {
        let mut sources = vec![
            Source::system_properties(self.variables),
            Source::environment(self.variables),
        ];
        let json = sources
            .iter()
            .find_map(|source| source.get("spring.application.json"));
        if let Some(json) = json.cloned() {
            check_size(json.text.len(), &json.place)?;
            sources.insert(0, Source::of_json(&json.text, &json.place)?);
        }
        if let Some(profiles) = profiles {
            sources.insert(0, Source::default());
            sources[0].insert(ACTIVE, profiles.into(), Place::start_of(None), false);
        }
        Ok(sources
            .into_iter()
            .map(|source| (Rc::new(source), Standing::InForce))
            .collect())
    }

    /// Reads the Redisson configuration that `property` holds or names. The other files have `bytes`.
    fn read_redissons(
        &self,
        key: &str,
        property: &Property,
        properties: &Properties,
        mut bytes: usize,
    ) -> Result<ClientBuilder, Problem> {
        let value = properties.fill(key, property)?;
        // Older starters had no `file`, and took a location as their `config`.
        let is_location = value.text.starts_with("classpath:") || value.text.starts_with("file:");
        if key == CONFIG && !is_location {
            // A block is placed at its first line that is not empty.
            let [written, filled] =
                [&*property.text, &value.text].map(|text| text.trim_start_matches('\n'));
            let start = value.place.embedding(property.is_block);
            let start = start.filled_by(written, |line| properties.fill_text(line).1);
            return settings::builder(&yaml::only_document(filled, &start)?);
        }
        let places = self.folders.file(&value, "classpath:")?;
        let file = only_place(&places, properties.findings);
        let content = files::read_within(file, &mut bytes)?;
        let system = Source::system_properties(self.variables);
        let variable = |name: &str| match system.get_exactly(name) {
            Some(property) => Some((property.text.to_string(), property.place.clone())),
            None => Some((self.variables.get(name)?.clone(), Place::variable(name))),
        };
        let text = super::source::text(&content);
        let mut builder = super::load_redissons(&text, &Place::start_of(Some(file)), &variable)?;
        let report = &mut builder.report.0;
        report.decide("Redisson's file", format!("{file:?}"), value.origins);
        Ok(builder)
    }

    /// What version 0.1 of this crate made of the named file, if it accepted it: the file's own Redisson
    /// configuration, with nothing from the environment but placeholders and the profiles.
    fn named_file_alone(&self) -> Option<ClientBuilder> {
        let (findings, sources) = (Findings::default(), &self.named.sources);
        let in_force = |is_in_force: &dyn Fn(&Rc<Source>) -> bool| {
            let documents = sources.iter().rev().filter(|source| is_in_force(source));
            let environment = Source::environment(self.variables).into();
            let sources = [environment].into_iter().chain(documents.cloned());
            Properties {
                layers: sources.map(|source| (source, Standing::InForce)).collect(),
                findings: &findings,
                is_lax: true,
            }
        };
        let is_plain = |source: &Rc<Source>| profiles::condition(source).is_none();
        let mut properties = in_force(&is_plain);
        if !sources.iter().all(is_plain) {
            properties.first(|source| properties::list_in(source, ACTIVE))?;
            let profiles = Profiles::of(&properties).ok()?;
            let groups = |source: &Rc<Source>| profiles::grouping(source).is_some();
            if profiles.unknown.is_some() || sources.iter().any(groups) {
                return None;
            }
            let unconditional = properties;
            properties = in_force(&|source| {
                let standing = profiles.standing(source, &unconditional);
                matches!(standing, Ok(Standing::InForce | Standing::Assumed(_)))
            });
        }
        let (key, property) = redissons_property(&properties, |source| !source.is_environment)?;
        self.read_redissons(key, property, &properties, 0).ok()
    }
}
