//! Finds the Redisson configuration in a Spring Boot `application.yml`.

use std::path::{Path, PathBuf};

use super::problem::{Place, Problem};
use super::yaml::{self, Node, Value};
use super::{Environment, placeholders};

const CONFIG: &str = "spring.redis.redisson.config";
const FILE: &str = "spring.redis.redisson.file";
const ACTIVE_PROFILES: &str = "spring.profiles.active";

pub(super) enum Found {
    Text(Embedded),
    File(PathBuf),
}

pub(super) struct Embedded {
    text: String,
    start: Place,
}

impl Embedded {
    pub(super) fn parse(&self) -> Result<Node, Problem> {
        yaml::only_document(&self.text, &self.start)
    }
}

/// `None` if `text` is not Spring's.
pub(super) fn find(text: &str, start: &Place, env: Environment) -> Result<Option<Found>, Problem> {
    let is_spring = |key: &str| key.split('.').next() == Some("spring");
    let documents = match yaml::documents(text, start) {
        Ok(documents) => documents,
        Err(problem) if text.lines().any(|line| line.starts_with("spring")) => return Err(problem),
        // Redisson's own files need be YAML only once their variables are filled in.
        Err(_) => return Ok(None),
    };
    if !documents
        .iter()
        .flat_map(Node::entries)
        .any(|entry| is_spring(&entry.key))
    {
        return Ok(None);
    }

    let properties = Properties::active(&documents, env)?;
    let Some((key, node)) = [CONFIG, FILE]
        .into_iter()
        .find_map(|key| Some((key, properties.node(key)?)))
    else {
        return Err(match mention(&documents, "spring.data.redis.redisson") {
            Some(node) => node.place.problem(format_args!(
                "Redisson's starter does not read `spring.data.redis.redisson`, only `{CONFIG}` and `{FILE}`"
            )),
            None => start.problem(format_args!("this Spring file sets neither `{CONFIG}` nor `{FILE}`")),
        });
    };
    let text = properties.filled(key, node)?;
    // Older starters had no `file`, and took a location as their `config`.
    let is_location = ["classpath:", "file:"]
        .iter()
        .any(|scheme| text.starts_with(scheme));
    if key == FILE || is_location {
        let path = locate(text.trim(), start.file.as_deref());
        let path = path.map_err(|cause| node.place.problem(format_args!("`{key}` {cause}")))?;
        return Ok(Some(Found::File(path)));
    }
    let start = node
        .place
        .embedding(matches!(node.value, Value::Text(_, true)));
    Ok(Some(Found::Text(Embedded {
        // A block is placed at its first line that is not empty.
        text: text.trim_start_matches('\n').into(),
        start,
    })))
}

/// The class path is taken to be the Spring file's folder, as it is in `src/main/resources`.
fn locate(location: &str, spring_file: Option<&Path>) -> Result<PathBuf, String> {
    if let Some(cause) = placeholders::unfilled(location) {
        return Err(cause);
    }
    if let Some(path) = super::source::path_of_url(location) {
        return Ok(path);
    }
    let resource = location.strip_prefix("classpath:").unwrap_or(location);
    match spring_file.and_then(Path::parent) {
        _ if resource.contains(':') => Err("must be a `classpath:` or `file:` location".into()),
        Some(folder) => Ok(folder.join(resource.trim_start_matches('/'))),
        None => Err("is on the class path, which only a file's folder can stand for".into()),
    }
}

/// The documents that are in force, in rising precedence, under the environment.
struct Properties<'a> {
    documents: Vec<&'a Node>,
    env: Environment<'a>,
}

impl<'a> Properties<'a> {
    /// A wrong guess at the profile would lock on another server than Java does, so none is made.
    fn active(documents: &'a [Node], env: Environment<'a>) -> Result<Self, Problem> {
        let mut properties = Self {
            documents: documents
                .iter()
                .filter(|document| condition(document).is_none())
                .collect(),
            env,
        };
        let Some(conditional) = documents.iter().find_map(condition) else {
            return Ok(properties);
        };
        let unknown = || {
            conditional.place.problem(format_args!(
                "this document depends on a profile, and none is active: set SPRING_PROFILES_ACTIVE or `{ACTIVE_PROFILES}`"
            ))
        };
        let active = match (
            env("SPRING_PROFILES_ACTIVE"),
            properties.node(ACTIVE_PROFILES),
        ) {
            (Some(names), _) => properties.names(&names, ACTIVE_PROFILES, &conditional.place)?,
            (None, Some(node)) => properties.profiles(ACTIVE_PROFILES, node)?,
            (None, None) => return Err(unknown()),
        };
        for key in ["spring.profiles.group", "spring.profiles.include"] {
            if let Some(node) = mention(documents, key) {
                return Err(node.place.problem(format_args!("`{key}` is not supported")));
            }
        }

        let mut in_force = Vec::new();
        for document in documents {
            let wanted = condition(document).map(|node| properties.profiles("on-profile", node));
            let is_met = |name: &String| match name.strip_prefix('!') {
                Some(name) => !active.iter().any(|active| active == name),
                None => active.contains(name),
            };
            if wanted
                .transpose()?
                .is_none_or(|names| names.iter().any(is_met))
            {
                in_force.push(document);
            }
        }
        properties.documents = in_force;
        Ok(properties)
    }

    fn profiles(&self, key: &str, node: &Node) -> Result<Vec<String>, Problem> {
        let text = match &node.value {
            Value::List(items) => items
                .iter()
                .filter_map(Node::text)
                .collect::<Vec<_>>()
                .join(","),
            _ => node.text().unwrap_or_default().to_owned(),
        };
        self.names(&text, key, &node.place)
    }

    fn names(&self, text: &str, key: &str, place: &Place) -> Result<Vec<String>, Problem> {
        let text = self.fill(text, key, place)?;
        if let Some(cause) = placeholders::unfilled(&text) {
            return Err(place.problem(format_args!("`{key}` {cause}")));
        }
        if text.contains(['&', '(', '@']) {
            return Err(place.problem(format_args!("`{key}` must be a plain list of profiles")));
        }
        Ok(text
            .split([',', '|'])
            .map(|name| name.trim().into())
            .collect())
    }

    fn node(&self, name: &str) -> Option<&'a Node> {
        self.documents
            .iter()
            .rev()
            .find_map(|document| lookup(document, name))
    }

    fn value(&self, name: &str) -> Option<String> {
        let variable = name.replace('.', "_").to_ascii_uppercase();
        [
            name,
            &variable.replace('-', ""),
            &variable.replace('-', "_"),
        ]
        .into_iter()
        .find_map(self.env)
        .or_else(|| match &self.node(name)?.value {
            Value::Null => Some(String::new()),
            Value::Text(text, _) => Some(text.to_string()),
            _ => None,
        })
    }

    fn filled(&self, key: &str, node: &Node) -> Result<String, Problem> {
        let text = node.text().ok_or_else(|| {
            node.place.problem(format_args!(
                "`{key}` must be text, or Spring does not pass it on: begin a block with `|`"
            ))
        })?;
        self.fill(text, key, &node.place)
    }

    fn fill(&self, text: &str, key: &str, place: &Place) -> Result<String, Problem> {
        placeholders::as_spring(text, &|name| self.value(name))
            .map_err(|cause| place.problem(format_args!("`{key}`: {cause}")))
    }
}

/// The profiles under which `document` applies, if not under all.
fn condition(document: &Node) -> Option<&Node> {
    let before_boot_2_4 = || {
        lookup(document, "spring.profiles")
            .filter(|node| matches!(node.value, Value::Text(..) | Value::List(_)))
    };
    lookup(document, "spring.config.activate.on-profile").or_else(before_boot_2_4)
}

fn lookup<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    search(node, name, false)
}

/// Spring takes `a.b: x` and `a: {b: x}` alike, and pays no heed to case, `-` or `_`. With
/// `or_below`, a search for `a` finds `a.b` too.
fn search<'a>(node: &'a Node, name: &str, or_below: bool) -> Option<&'a Node> {
    node.entries().iter().rev().find_map(|entry| {
        let mut rest = name.chars();
        let matters = |c: &char| !matches!(c, '-' | '_');
        let first_difference = entry.key.chars().filter(matters).find(|c| {
            rest.find(matters)
                .is_none_or(|wanted| !wanted.eq_ignore_ascii_case(c))
        });
        match (first_difference, rest.as_str()) {
            (None, "") => Some(&entry.node),
            (None, rest) => search(&entry.node, rest.strip_prefix('.')?, or_below),
            (Some('.' | '['), "") if or_below => Some(&entry.node),
            _ => None,
        }
    })
}

/// Any value at or below `name`, in any document.
fn mention<'a>(documents: &'a [Node], name: &str) -> Option<&'a Node> {
    documents
        .iter()
        .find_map(|document| search(document, name, true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_beats_the_file_for_profiles_and_properties() {
        let text = "\
spring.profiles.active: dev
cache.host-name: from-file
---
spring.config.activate.on-profile: prod
spring.redis.redisson.config: 'prod ${cache.host-name}'
---
spring.config.activate.on-profile: '!prod'
spring.redis.redisson.config: 'dev ${cache.host-name}'
";
        let embedded = |env: Environment| match find(text, &Place::start_of(None), env) {
            Ok(Some(Found::Text(embedded))) => embedded.text,
            _ => panic!("no embedded text"),
        };
        assert_eq!(embedded(&|_| None), "dev from-file");
        let env = |name: &str| match name {
            "SPRING_PROFILES_ACTIVE" => Some("eu, prod".into()),
            "CACHE_HOSTNAME" => Some("from-env".into()),
            _ => None,
        };
        assert_eq!(embedded(&env), "prod from-env");
    }
}
