//! Loads an application's documents and puts them in Spring's order.
//!
//! Spring follows the imports twice: once to learn the profiles, and then with them. What a document
//! imports beats it, and what the second pass finds beats what the first one did.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::elsewhere;
use super::locations::{self, Folders, Kind, Pattern, identity};
use super::profiles::{self, NAME_THEM, Profiles};
use super::properties::{Findings, Layer, Properties, Standing, Value, list_in};
use super::source::Source;
use crate::config::problem::{Place, Problem};
use crate::config::source::{self, MAX_BYTES};
use crate::config::yaml::{self, MAX_DEPTH, MAX_EXPANSION};

const IMPORT: &str = "spring.config.import";

/// The file or text that the user has named, which is read only once since it may be a pipe.
#[derive(Clone, Default)]
pub(super) struct Named {
    pub(super) file: Option<PathBuf>,
    pub(super) bytes: usize,
    pub(super) sources: Vec<Rc<Source>>,
    /// Whether Spring would not look for it by itself.
    pub(super) has_own_name: bool,
}

impl Named {
    fn identity(&self) -> Option<PathBuf> {
        self.file.as_deref().map(identity)
    }
}

/// A document of a file, or a location that the search starts from.
#[derive(Default)]
struct Document {
    layer: Option<Layer>,
    file: Option<PathBuf>,
    /// How many imports led to it.
    depth: usize,
    /// Groups of locations, in rising precedence.
    imports: Vec<Vec<Pattern>>,
    /// What it imported in the first pass and in the second, in falling precedence.
    imported: [Vec<usize>; 2],
    is_of_a_profile_file: bool,
}

pub(super) struct Loaded<'a> {
    pub(super) properties: Properties<'a>,
    pub(super) profiles: Profiles,
    pub(super) bytes: usize,
    /// Whether Spring reads the named file under these profiles.
    pub(super) has_named_file: bool,
}

pub(super) struct Files<'a> {
    folders: &'a Folders,
    named: &'a Named,
    findings: &'a Findings,
    /// The sources that beat every file.
    above: Vec<Layer>,
    /// The names that Spring looks for in a folder.
    names: Vec<String>,
    documents: Vec<Document>,
    /// In falling precedence.
    roots: Vec<usize>,
    loaded: HashSet<PathBuf>,
    /// The files that each file imports by name.
    links: HashMap<PathBuf, Vec<PathBuf>>,
    locations: usize,
    bytes: usize,
    expansion: usize,
}

impl<'a> Files<'a> {
    pub(super) fn load(
        folders: &'a Folders,
        named: &'a Named,
        above: Vec<Layer>,
        findings: &'a Findings,
    ) -> Result<Loaded<'a>, Problem> {
        let mut files = Self {
            folders,
            named,
            findings,
            above,
            names: vec!["application".into()],
            documents: Vec::new(),
            roots: Vec::new(),
            loaded: HashSet::new(),
            links: HashMap::new(),
            locations: 0,
            bytes: named.bytes,
            expansion: named.sources.iter().map(|source| source.size).sum(),
        };
        files.add_roots()?;
        // Spring Cloud reads its bootstrap files first and by themselves, and they give way to all others.
        let own_roots = std::mem::take(&mut files.roots);
        for root in &own_roots {
            let group = |own: &Vec<_>| own.iter().filter_map(Pattern::for_bootstrap).collect();
            files.add_root(files.documents[*root].imports.iter().map(group).collect());
        }
        let not_by_bootstrap = files.loaded.clone();
        let bootstrap = files.follow(files.roots.clone())?;
        if files.loaded != not_by_bootstrap {
            elsewhere::doubt_bootstrap(&files.properties())?;
        }
        let by_bootstrap = std::mem::replace(&mut files.loaded, not_by_bootstrap);
        files.roots.splice(..0, own_roots.clone());
        let profiles = files.follow(own_roots)?;
        files.loaded.extend(by_bootstrap);
        let is_lost = |value: &&Value| !profiles.names.contains(&value.text);
        if let Some(lost) = bootstrap.active.iter().find(is_lost) {
            findings.doubt(lost.problem("differs from the application's, and Spring Cloud's version decides which counts: remove one"));
        }
        files.doubt_the_old_rules();
        files.warn_of_idle_profiles(&profiles);
        let mut properties = files.properties();
        let (above, bytes) = (files.above.len(), files.bytes);
        let has_named_file = named
            .identity()
            .is_some_and(|file| files.loaded.contains(&file));
        let others = files.of_other_profiles(&profiles);
        for layer in &others {
            // What these import is not followed, and may be anything.
            properties.in_layer(layer, |source| list_in(source, IMPORT));
        }
        properties.layers.splice(above..above, others);
        Ok(Loaded {
            properties,
            profiles,
            bytes,
            has_named_file,
        })
    }

    /// Loads all that `roots` lead to, and gives the profiles.
    fn follow(&mut self, roots: Vec<usize>) -> Result<Profiles, Problem> {
        roots.iter().try_for_each(|root| self.first_pass(*root))?;
        let profiles = Profiles::of(&self.properties())?;
        roots
            .iter()
            .try_for_each(|root| self.second_pass(*root, &profiles))?;
        Ok(profiles)
    }

    fn properties(&self) -> Properties<'a> {
        let mut layers = self.above.clone();
        for root in &self.roots {
            self.collect(*root, &mut layers);
        }
        Properties {
            layers,
            findings: self.findings,
            is_lax: false,
        }
    }

    fn collect(&self, index: usize, layers: &mut Vec<Layer>) {
        let document = &self.documents[index];
        for import in document.imported.iter().rev().flatten() {
            self.collect(*import, layers);
        }
        layers.extend(document.layer.clone());
    }

    /// Those of every document, in force or not.
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.documents.iter().flat_map(|document| &document.layer)
    }

    fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let groups = self.documents.iter().flat_map(|document| &document.imports);
        groups.flatten()
    }

    fn add_roots(&mut self) -> Result<(), Problem> {
        let properties = self.properties();
        let names = properties.list("spring.config.name")?;
        if !names.is_empty() {
            self.names = names.into_iter().map(|name| name.text).collect();
        }
        let imports = self.groups(properties.list(IMPORT), None);
        let additional = self.groups(properties.list("spring.config.additional-location"), None);
        let locations = self.groups(properties.list("spring.config.location"), None);
        let is_located = !locations.is_empty();
        let is_searched_for = |file: &Path| {
            let stem = super::searched_stem(file);
            self.names.iter().any(|name| stem == Some(name))
        };
        let is_alone =
            self.named.has_own_name && !self.named.file.as_deref().is_some_and(is_searched_for);

        self.add_root(imports);
        let searches = !is_located && (!is_alone || !additional.is_empty());
        for group in locations.into_iter().chain(additional).rev() {
            self.add_root(vec![group]);
        }
        if is_alone && !is_located {
            let variants = self.named.file.as_deref().and_then(Pattern::beside);
            let root = self.add_root(vec![variants.into_iter().collect()]);
            self.loaded.extend(self.named.identity());
            let sources = self.named.sources.clone();
            self.documents[root].imported[0] =
                self.adopt(sources, self.named.file.as_deref(), root)?;
        }
        let defaults = searches.then(|| self.folders.defaults(&self.names));
        for group in defaults.into_iter().flatten().rev() {
            self.add_root(vec![group]);
        }
        Ok(())
    }

    fn add_root(&mut self, imports: Vec<Vec<Pattern>>) -> usize {
        self.roots.push(self.documents.len());
        self.documents.push(Document {
            imports,
            ..Document::default()
        });
        self.documents.len() - 1
    }

    /// A location that cannot be read is a doubt, and the others are still followed.
    fn groups(
        &self,
        list: Result<Vec<Value>, Problem>,
        importer: Option<&Path>,
    ) -> Vec<Vec<Pattern>> {
        let doubt = |problem| self.findings.doubt(problem);
        let group = |value| self.folders.patterns(value, importer, &self.names);
        let list = list.map_err(doubt).unwrap_or_default();
        list.iter()
            .flat_map(|value| group(value).map_err(doubt))
            .collect()
    }

    fn first_pass(&mut self, index: usize) -> Result<(), Problem> {
        if let Some((source, _)) = &self.documents[index].layer
            && profiles::condition(source).is_some()
        {
            return Ok(());
        }
        self.decide(index, &Profiles::default())?;
        let imported = self.import(index, &[])?;
        self.documents[index].imported[0].extend(imported);
        for import in self.documents[index].imported[0].clone() {
            self.first_pass(import)?;
        }
        Ok(())
    }

    fn second_pass(&mut self, index: usize, profiles: &Profiles) -> Result<(), Problem> {
        // The profile files of what its imports import go before its own.
        let mut lifted = Vec::new();
        for import in self.documents[index].imported[0].clone() {
            self.second_pass(import, profiles)?;
            let theirs = std::mem::take(&mut self.documents[import].imported[1]);
            for document in theirs {
                match std::mem::take(&mut self.documents[document].is_of_a_profile_file) {
                    true => lifted.push(document),
                    false => self.documents[import].imported[1].push(document),
                }
            }
        }
        self.decide(index, profiles)?;
        let imported = self.import(index, &profiles.names)?;
        self.documents[index].imported[1] = [lifted, imported.clone()].concat();
        imported
            .into_iter()
            .try_for_each(|import| self.second_pass(import, profiles))
    }

    /// Decides whether a document is in force, and if so, what it imports.
    fn decide(&mut self, index: usize, profiles: &Profiles) -> Result<(), Problem> {
        let Some((source, _)) = self.documents[index].layer.clone() else {
            return Ok(());
        };
        let properties = self.properties();
        let layer = match (
            profiles.standing(&source, &properties)?,
            profiles::platform_standing(&source, &properties)?,
        ) {
            (Standing::InForce, standing) | (_, standing @ Standing::Ignored) | (standing, _) => {
                (source, standing)
            }
        };
        // Spring fills in the locations once, so what they bring in cannot change them.
        if self.documents[index].imports.is_empty() {
            let imports = properties.list_of(&layer, IMPORT);
            let file = self.documents[index].file.clone();
            self.documents[index].imports = self.groups(imports, file.as_deref());
            self.locations += self.documents[index].imports.iter().flatten().count();
            if self.locations > super::MAX_ITEMS {
                return Err(Place::start_of(file.as_deref())
                    .problem("the application has more than 1000 imports"));
            }
        }
        self.documents[index].layer = Some(layer);
        Ok(())
    }

    /// Loads what a document imports and is not loaded yet, in falling precedence.
    fn import(&mut self, index: usize, profiles: &[String]) -> Result<Vec<usize>, Problem> {
        let mut imported = Vec::new();
        let profiles = std::iter::once(None).chain(profiles.iter().map(|name| Some(&**name)));
        for group in self.documents[index].imports.clone().iter().rev() {
            for profile in profiles.clone().rev() {
                for pattern in group.iter().rev() {
                    imported.extend(self.import_matches(index, pattern, profile)?);
                }
            }
        }
        Ok(imported)
    }

    fn import_matches(
        &mut self,
        index: usize,
        pattern: &Pattern,
        profile: Option<&str>,
    ) -> Result<Vec<usize>, Problem> {
        let findings = self.findings;
        let doubt = |cause| {
            if let Some(origin) = &pattern.origin {
                findings.doubt(origin.problem(cause));
            }
        };
        if !pattern.is_optional && !pattern.exists() {
            doubt("names a file or folder that is not here: copy it, or use a URL");
        }
        let mut imported = Vec::new();
        for (places, extension) in pattern.files(profile).into_iter().rev() {
            let file = super::only_place(&places, findings);
            if pattern.kind == Kind::File && profile.is_none() && self.closes_a_circle(index, file)
            {
                doubt("closes a circle of imports: remove it");
            }
            if self.loaded.insert(identity(file)) {
                let sources = self.read(file, extension)?;
                imported.extend(self.adopt(sources, Some(file), index)?);
            }
        }
        for document in &imported {
            self.documents[*document].is_of_a_profile_file = profile.is_some();
        }
        Ok(imported)
    }

    /// Notes that a document imports `file`, and tells whether that leads back to it.
    fn closes_a_circle(&mut self, index: usize, file: &Path) -> bool {
        let Some(importer) = self.documents[index].file.as_deref().map(identity) else {
            return false;
        };
        let file = identity(file);
        let links = self.links.entry(importer.clone()).or_default();
        links.push(file.clone());
        let (mut reached, mut next) = (HashSet::new(), vec![&file]);
        while let Some(file) = next.pop() {
            if reached.insert(file) {
                next.extend(self.links.get(file).into_iter().flatten());
            }
        }
        reached.contains(&importer)
    }

    fn adopt(
        &mut self,
        mut sources: Vec<Rc<Source>>,
        file: Option<&Path>,
        importer: usize,
    ) -> Result<Vec<usize>, Problem> {
        let (depth, start) = (self.documents[importer].depth + 1, Place::start_of(file));
        if depth > MAX_DEPTH {
            return Err(start.problem("imports are nested more than 32 levels deep"));
        }
        if self.documents.len() + sources.len() > super::MAX_ITEMS {
            return Err(start.problem("the application has more than 1000 documents"));
        }
        // Before Spring Boot 2.4, a profile's document beat a plain one wherever it stood.
        sources.sort_by_key(|source| profiles::has_old_condition(source));
        let first = self.documents.len();
        self.documents
            .extend(sources.into_iter().rev().map(|source| Document {
                layer: Some(match profiles::condition(&source) {
                    Some(_) => (source, Standing::Ignored),
                    None => (source, Standing::InForce),
                }),
                file: file.map(Into::into),
                depth,
                ..Document::default()
            }));
        Ok((first..self.documents.len()).collect())
    }

    fn read(&mut self, file: &Path, extension: &str) -> Result<Vec<Rc<Source>>, Problem> {
        if self.named.identity() == Some(identity(file)) {
            return Ok(self.named.sources.clone());
        }
        if extension.is_empty() {
            let mut tree = Source::default();
            self.read_tree(file, "", &mut tree)?;
            return Ok(vec![tree.into()]);
        }
        let sources = parse(&read_within(file, &mut self.bytes)?, file, extension)?;
        self.expansion += sources.iter().map(|source| source.size).sum::<usize>();
        match self.expansion {
            ..=MAX_EXPANSION => Ok(sources),
            _ => Err(Problem::of_file(
                file,
                "with their aliases, the application's files expand past 4 MiB",
            )),
        }
    }

    fn read_tree(&mut self, folder: &Path, prefix: &str, tree: &mut Source) -> Result<(), Problem> {
        std::fs::read_dir(folder).map_err(|error| Problem::of_file(folder, error))?;
        for entry in locations::listing(folder) {
            let (path, name) = (folder.join(&entry), format!("{prefix}{entry}"));
            // Names count too, which bounds a tree of empty files or of links that lead back.
            add_within(&mut self.bytes, name.len(), &path)?;
            if path.is_dir() {
                self.read_tree(&path, &format!("{name}."), tree)?;
            } else if path.is_file() {
                let bytes = read_within(&path, &mut self.bytes)?;
                let text = String::from_utf8_lossy(&bytes);
                let text = match text.lines().count() {
                    1 => text.trim_end_matches(['\r', '\n']),
                    _ => &text,
                };
                let place = Place::start_of(Some(&path)).at_line(1);
                tree.insert(&name, text.into(), place, true);
            }
        }
        Ok(())
    }

    /// Before Spring Boot 2.4 there were no groups, and a profile's own file could include others.
    fn doubt_the_old_rules(&self) {
        let is_old = self
            .layers()
            .any(|(source, _)| profiles::has_old_condition(source));
        let late = self.documents.iter().flat_map(|early| &early.imported[1]);
        let late = late.filter_map(|index| self.documents[*index].layer.as_ref());
        let all = self.layers().filter(|_| is_old);
        for (source, _) in late.chain(all).filter(counts) {
            if let Some((key, property)) = profiles::grouping(source) {
                self.findings.doubt(property.place.problem(format_args!(
                    "`{key}` is not supported in a profile's own file or beside `spring.profiles`, where it depends on Spring Boot's version: use a URL"
                )));
            }
        }
    }

    /// Active profiles that have no file or document are suspect. A file that names one may have been copied
    /// alone, and a name from elsewhere may be mistyped.
    fn warn_of_idle_profiles(&self, profiles: &Profiles) {
        let Some(value) = profiles.active.iter().find(|value| value.text != "default") else {
            return;
        };
        let with_files: Vec<_> = self.patterns().flat_map(Pattern::profiles).collect();
        let is_conditional = |(source, _): &&Layer| profiles::condition(source).is_some();
        let conditional: Vec<_> = self.layers().filter(is_conditional).collect();
        let is_used = with_files.iter().any(|name| profiles.names.contains(name))
            || conditional.iter().any(counts);
        let is_text = self.named.file.is_none() && self.named.bytes > 0;
        let is_suspect = match with_files.is_empty() && conditional.is_empty() {
            true => is_text || value.place.file.is_some(),
            false => value.place.line.is_none(),
        };
        if is_suspect && !is_used && profiles.unknown.is_none() {
            self.findings.warn(value.problem(
                "names no profile that has a file or a document here: check the name, and that all the application's files are here",
            ));
        }
    }

    /// The files of profiles that may be active after all.
    fn of_other_profiles(&mut self, profiles: &Profiles) -> Vec<Layer> {
        let mut layers = Vec::new();
        // A file's own choice is often only for developers, and Java's command line overrides it.
        let is_chosen = |value: &Value| value.place.file.is_none() || value.origins.len() > 1;
        if profiles.active.iter().any(is_chosen) && profiles.unknown.is_none() {
            return layers;
        }
        let reason = match profiles.are_named {
            true => "only a file says which profile is active",
            false => "no profile is active",
        };
        for pattern in self.patterns().cloned().collect::<Vec<_>>() {
            let names = pattern.profiles();
            for (places, extension) in names.iter().flat_map(|name| pattern.files(Some(name))) {
                let file = &places[0];
                if !self.loaded.insert(identity(file)) {
                    continue;
                }
                let standing = profiles.unknown.clone().map_or_else(
                    || Standing::Dormant(Problem::of_file(file, format_args!(
                        "this file may change the server, and is left out since {reason}: {NAME_THEM}"
                    ))),
                    Standing::Unknown,
                );
                match self.read(file, extension) {
                    Ok(sources) => {
                        layers.extend(sources.into_iter().map(|source| (source, standing.clone())))
                    }
                    Err(problem) => {
                        match standing {
                            Standing::Unknown(cause) => self.findings.doubt(cause),
                            _ => self.findings.warn(problem),
                        }
                        return layers;
                    }
                }
            }
        }
        layers
    }
}

fn counts((_, standing): &&Layer) -> bool {
    !matches!(standing, Standing::Ignored)
}

pub(super) fn parse(
    bytes: &[u8],
    file: &Path,
    extension: &str,
) -> Result<Vec<Rc<Source>>, Problem> {
    let start = Place::start_of(Some(file));
    match extension {
        "properties" => Ok(Source::of_properties(bytes, &start)),
        "xml" => Err(start.problem("properties in XML are not supported: use a URL")),
        _ => yaml::unbuilt_documents(&source::text(bytes), &start).map(|all| Source::of_yaml(&all)),
    }
}

/// Reads a file, and adds its size to the `total` of the application's.
pub(super) fn read_within(file: &Path, total: &mut usize) -> Result<Vec<u8>, Problem> {
    let bytes = source::read(file).map_err(|error| Problem::of_file(file, error))?;
    add_within(total, bytes.len(), file).map(|()| bytes)
}

fn add_within(total: &mut usize, bytes: usize, file: &Path) -> Result<(), Problem> {
    *total += bytes;
    let refusal = || {
        Problem::of_file(
            file,
            "with it, the application's files are larger than 1 MiB",
        )
    };
    (*total <= MAX_BYTES).then_some(()).ok_or_else(refusal)
}
