//! From Spring's locations to the files on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::properties::Value;
use crate::config::problem::Problem;
use crate::config::source::path_of_url;

/// In rising precedence.
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "xml", "properties"];

/// The folders that stand for the service's class path and for its working directory.
#[derive(Default)]
pub(super) struct Folders {
    /// Each list has all that may be meant, and is empty if there is only a text.
    class_path: Vec<PathBuf>,
    home: Vec<PathBuf>,
    /// Whether Spring looks for its files in `home`, which is not so for a bare class path.
    searches_home: bool,
}

/// The files that one location stands for: `folder/stem-profile.extension`.
#[derive(Clone)]
pub(super) struct Pattern {
    /// Those that a wildcard matches, or else one. Each has all the places where it may be.
    folders: Vec<Vec<PathBuf>>,
    stems: Vec<String>,
    /// Each ending, with the extension that gives its format.
    endings: Vec<(String, String)>,
    pub(super) kind: Kind,
    pub(super) is_optional: bool,
    /// What asks for it, unless Spring looks there by itself.
    pub(super) origin: Option<Rc<Value>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    Folder,
    /// A folder in which each file is one property.
    Tree,
}

impl Folders {
    pub(super) fn around(folder: Option<&Path>) -> Self {
        let Some(folder) = folder.map(|folder| identity(&folder.join("."))) else {
            return Self::default();
        };
        let mut roots = vec![folder.clone()];
        if folder.ends_with("config") {
            roots.extend(folder.parent().map(PathBuf::from));
        }
        let root = &roots[roots.len() - 1];
        let project = [
            "src/main/resources",
            "build/resources/main",
            "target/classes",
        ]
        .into_iter()
        .find(|within| root.ends_with(within))
        .and_then(|within| root.ancestors().nth(Path::new(within).iter().count()));
        let resources = Some(root.join("src/main/resources")).filter(|folder| folder.is_dir());
        Self {
            searches_home: project.is_some()
                || !(root.ends_with("resources") || root.ends_with("classes")),
            home: project.map_or(roots.clone(), |project| vec![project.into()]),
            // A released program may have its `classpath:` file beside the one that it names.
            class_path: roots.iter().cloned().chain(resources).collect(),
        }
    }

    /// Where Spring looks for `names` by itself: two groups, in rising precedence.
    pub(super) fn defaults(&self, names: &[String]) -> [Vec<Pattern>; 2] {
        let within = |root: Option<&PathBuf>, folders: &[&str]| {
            let pattern = |folder: &&str| Some(Pattern::folder(&[root?.clone()], folder, names));
            folders.iter().filter_map(pattern).collect()
        };
        let home = self.home.last().filter(|_| self.searches_home);
        [
            within(self.class_path.last(), &["", "config/"]),
            within(home, &["", "config/", "config/*/"]),
        ]
    }

    /// The path in a `classpath:` or `file:` location, and the folders from which it may start.
    fn split(&self, location: &str, value: &Value) -> Result<(Vec<PathBuf>, String), Problem> {
        if let Some(path) = location.strip_prefix("classpath:") {
            if self.class_path.is_empty() {
                let cause = "is on the class path, which only a file's folder can stand for";
                return Err(value.problem(cause));
            }
            return Ok((self.class_path.clone(), path.trim_start_matches('/').into()));
        }
        let path = path_of_url(location).ok_or_else(|| {
            value.problem("is not a `classpath:` or `file:` location, and may change the server: give this client a copy of what it holds, or a URL")
        })?;
        let ours = PathBuf::from(".");
        let bases = std::iter::once(ours).chain(self.home.iter().cloned());
        Ok((bases.collect(), path.to_string_lossy().into_owned()))
    }

    /// The one file that a location names. One without a scheme takes `scheme`.
    pub(super) fn file(&self, value: &Value, scheme: &str) -> Result<Vec<PathBuf>, Problem> {
        let (bases, path) = match value.known()? {
            location if location.contains(':') => self.split(location, value)?,
            path => self.split(&format!("{scheme}{path}"), value)?,
        };
        let found = existing(bases.iter().map(|base| base.join(&path)));
        match found.is_empty() {
            true => Err(value.problem(format_args!("names {path:?}, which is not here: copy it"))),
            false => Ok(found),
        }
    }

    /// The patterns of one item of `spring.config.import` or the like. A path without a scheme starts
    /// beside the `importer`.
    pub(super) fn patterns(
        &self,
        value: &Value,
        importer: Option<&Path>,
        names: &[String],
    ) -> Result<Vec<Pattern>, Problem> {
        if value.text.matches(';').count() >= super::MAX_ITEMS {
            return Err(value.problem("has more than 1000 locations"));
        }
        let (mut patterns, origin) = (Vec::new(), Rc::new(value.clone()));
        let is_in_a_text = importer.is_none() && value.place.line.is_some();
        for part in value.known()?.replace('\\', "/").split(';') {
            let location = part.strip_prefix("optional:").unwrap_or(part);
            let tree = location.strip_prefix("configtree:");
            let beside = importer.and_then(Path::parent).filter(|_| tree.is_none());
            let is_optional = location != part;
            let location = tree.unwrap_or(location);
            let (bases, path) = match beside {
                _ if location.contains(':') => self.split(location, value)?,
                Some(folder) => (vec![folder.into()], location.into()),
                None if is_in_a_text && tree.is_none() && !location.starts_with('/') => {
                    return Err(value.problem(
                        "is beside the importing file, and a text has no folder: name the file",
                    ));
                }
                None => self.split(&format!("file:{location}"), value)?,
            };
            let pattern = match location.ends_with('/') {
                true => Some(Pattern::folder(&bases, &path, names)),
                false => Pattern::file(&bases, &path),
            };
            match pattern {
                Some(pattern) => patterns.push(Pattern {
                    kind: tree.map_or(pattern.kind, |_| Kind::Tree),
                    is_optional,
                    origin: Some(origin.clone()),
                    ..pattern
                }),
                None if is_optional && !path.ends_with(']') => {}
                None => return Err(value.problem("must end in `/`, `.yml`, `.yaml` or `.properties`, or in such a hint as `[.yml]`")),
            }
        }
        Ok(patterns)
    }
}

impl Pattern {
    fn folder(bases: &[PathBuf], path: &str, names: &[String]) -> Self {
        let within = |path: &Path| bases.iter().map(|base| base.join(path)).collect::<Vec<_>>();
        let folders = match path.strip_suffix("*/").map(Path::new) {
            None => vec![within(Path::new(path))],
            Some(parent) => {
                let names: BTreeSet<_> = within(parent).into_iter().flat_map(listing).collect();
                names
                    .iter()
                    .map(|name| within(&parent.join(name)))
                    .collect()
            }
        };
        Self {
            folders,
            stems: names.into(),
            endings: EXTENSIONS
                .map(|extension| (format!(".{extension}"), extension.into()))
                .into(),
            kind: Kind::Folder,
            is_optional: true,
            origin: None,
        }
    }

    fn file(bases: &[PathBuf], path: &str) -> Option<Self> {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let (stem, ending, extension) =
            match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
                Some((name, hint)) => (
                    name,
                    "",
                    hint.trim_start_matches("extension=")
                        .trim_start_matches('.'),
                ),
                None => {
                    let (stem, ending) = name.split_at(name.rfind('.')?);
                    (stem, ending, &ending[1..])
                }
            };
        let extension = extension.to_ascii_lowercase();
        EXTENSIONS.contains(&&*extension).then(|| Self {
            endings: vec![(ending.into(), extension)],
            kind: Kind::File,
            ..Self::folder(bases, folder, &[stem.into()])
        })
    }

    /// The variants for profiles of a file that the user has named.
    pub(super) fn beside(file: &Path) -> Option<Self> {
        Self::file(&[file.parent()?.into()], file.file_name()?.to_str()?)
    }

    /// Spring Cloud looks in each of the application's folders, for a name of its own.
    pub(super) fn for_bootstrap(&self) -> Option<Self> {
        (self.kind == Kind::Folder).then(|| Self {
            stems: vec!["bootstrap".into()],
            ..self.clone()
        })
    }

    /// The files for `profile`, in rising precedence: each with its extension, in every place where it is.
    pub(super) fn files(&self, profile: Option<&str>) -> Vec<(Vec<PathBuf>, &str)> {
        let mut files = Vec::new();
        if self.kind == Kind::Tree {
            let trees = self.folders.iter().filter(|_| profile.is_none());
            files.extend(trees.map(|places| (existing(places.iter().cloned()), "")));
        } else {
            let profile = profile.map_or(String::new(), |name| format!("-{name}"));
            for stem in &self.stems {
                for (ending, extension) in &self.endings {
                    let name = format!("{stem}{profile}{ending}");
                    let find = |places: &Vec<PathBuf>| {
                        existing(places.iter().map(|folder| folder.join(&name)))
                    };
                    files.extend(
                        self.folders
                            .iter()
                            .map(|places| (find(places), &**extension)),
                    );
                }
            }
        }
        files.retain(|(found, _)| !found.is_empty());
        files
    }

    pub(super) fn exists(&self) -> bool {
        match self.kind {
            Kind::File => !self.files(None).is_empty(),
            _ => self.folders.iter().flatten().any(|folder| folder.is_dir()),
        }
    }

    /// The profiles that have a file.
    pub(super) fn profiles(&self) -> Vec<String> {
        let profile = |name: String| {
            let rest = self
                .stems
                .iter()
                .find_map(|stem| name.strip_prefix(stem)?.strip_prefix('-'))?;
            self.endings
                .iter()
                .find_map(|(ending, _)| Some(rest.strip_suffix(ending)?.to_owned()))
        };
        let names = self.folders.iter().flatten().flat_map(listing);
        names.filter_map(profile).collect()
    }
}

/// The same for every path that leads to one file.
pub(super) fn identity(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// Each that is there, once. One that may not be looked at counts, so that reading it tells why.
fn existing(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = Vec::new();
    for path in paths {
        let is_there = fs::metadata(&path).map_or_else(
            |error| {
                error.kind() == ErrorKind::PermissionDenied
                    && (path.is_absolute() || path.parent().is_some_and(Path::is_dir))
            },
            |_| true,
        );
        if is_there && found.iter().all(|other| identity(other) != identity(&path)) {
            found.push(path);
        }
    }
    found
}

/// The names in `folder`, without those that Kubernetes keeps its mounts under.
pub(super) fn listing(folder: impl AsRef<Path>) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| !name.starts_with("..")).collect()
}
