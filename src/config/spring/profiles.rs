//! Which profiles are active, and which documents they put in force.

use std::rc::Rc;

use super::properties::{Properties, Standing, Value, list_in};
use super::source::{Property, Source};
use crate::config::problem::Problem;
use crate::config::yaml::MAX_DEPTH;

pub(super) const ACTIVE: &str = "spring.profiles.active";
const INCLUDE: &str = "spring.profiles.include";
const GROUP: &str = "spring.profiles.group";
const ON_PROFILE: &str = "spring.config.activate.on-profile";
const ON_PLATFORM: &str = "spring.config.activate.on-cloud-platform";
/// The condition before Spring Boot 2.4.
const OLD_ON_PROFILE: &str = "spring.profiles";
pub(super) const NAME_THEM: &str =
    "name the service's profiles, or `default`, in SPRING_PROFILES_ACTIVE";

#[derive(Default)]
pub(super) struct Profiles {
    /// In rising precedence.
    pub(super) names: Vec<String>,
    pub(super) origins: Vec<String>,
    /// The items of `spring.profiles.active`.
    pub(super) active: Vec<Value>,
    /// Whether anything says which profile is active. If not, Java's command line probably does.
    pub(super) are_named: bool,
    /// Why there may be others.
    pub(super) unknown: Option<Problem>,
}

impl Profiles {
    pub(super) fn of(properties: &Properties) -> Result<Self, Problem> {
        let mut profiles = Self::default();
        for layer in &properties.layers {
            profiles.add(properties.list_of(layer, INCLUDE)?, properties, 0)?;
        }
        profiles.active = properties.list(ACTIVE)?;
        let mut named = profiles.active.clone();
        if named.is_empty() && profiles.names.is_empty() {
            named = properties.list("spring.profiles.default")?;
        }
        profiles.are_named = !named.is_empty();
        profiles.add(named, properties, 0)?;
        if profiles.names.is_empty() {
            profiles.add_one("default", properties, 0)?;
        }
        Ok(profiles)
    }

    fn add(
        &mut self,
        list: Vec<Value>,
        properties: &Properties,
        depth: usize,
    ) -> Result<(), Problem> {
        for value in list {
            if depth > MAX_DEPTH || self.names.len() >= super::MAX_PROFILES {
                return Err(value.problem("makes too many profiles active"));
            }
            match value.known() {
                Ok(name) => self.add_one(name, properties, depth)?,
                Err(cause) => {
                    self.unknown = Some(cause.and(format_args!(". You can also {NAME_THEM}")))
                }
            }
            self.origins.extend(value.origins);
        }
        Ok(())
    }

    /// The members of a group follow it.
    fn add_one(
        &mut self,
        name: &str,
        properties: &Properties,
        depth: usize,
    ) -> Result<(), Problem> {
        if self.names.iter().any(|known| known == name) {
            return Ok(());
        }
        self.names.push(name.into());
        let key = format!("{GROUP}.{name}");
        // The name of a group is not relaxed.
        let is_defined = properties.first(|source| {
            let members = list_in(source, &key)?;
            (source.is_environment || members[0].name.contains(name)).then_some(())
        });
        match is_defined {
            Some(()) => self.add(properties.list(&key)?, properties, depth + 1),
            None => Ok(()),
        }
    }

    /// Whether `source` is in force by its condition on profiles.
    pub(super) fn standing(
        &self,
        source: &Rc<Source>,
        properties: &Properties,
    ) -> Result<Standing, Problem> {
        let Some((key, condition)) = condition(source) else {
            return Ok(Standing::InForce);
        };
        let expressions = properties.list_of(&(source.clone(), Standing::InForce), key)?;
        let mut is_met = expressions.is_empty();
        for expression in &expressions {
            let text = match expression.known() {
                Ok(text) => text,
                Err(cause) => return Ok(Standing::Unknown(cause)),
            };
            let matches = self.matches(text);
            is_met |= matches.ok_or_else(|| expression.problem("is no profile expression"))?;
        }
        let problem = |cause: &str| condition.place.problem(format_args!("`{key}` {cause}"));
        let none_active = || {
            problem(&format!(
                "makes this document depend on a profile, and none is active: {NAME_THEM}"
            ))
        };
        Ok(match &self.unknown {
            Some(cause) => Standing::Unknown(cause.clone()),
            None if !is_met && !self.are_named => Standing::Unknown(none_active()),
            // Such as `!prod`, which Java's command line may turn off.
            None if self.origins.is_empty() && !expressions.is_empty() => {
                Standing::Assumed(none_active())
            }
            None if !is_met => Standing::Ignored,
            None if key == OLD_ON_PROFILE && self.names.len() > 1 => Standing::Assumed(problem(
                "is from before Spring Boot 2.4, which orders several profiles in another way: use a URL",
            )),
            None => Standing::InForce,
        })
    }

    /// Evaluates an expression such as `prod & !(eu | us)`, if it is one.
    fn matches(&self, expression: &str) -> Option<bool> {
        let mut rest = expression;
        let is_met = self.combination(&mut rest, 0)?;
        rest.is_empty().then_some(is_met)
    }

    fn combination(&self, rest: &mut &str, depth: usize) -> Option<bool> {
        let mut is_met = self.operand(rest, depth)?;
        // Spring refuses a mix of the two without brackets.
        let operator = if rest.starts_with('&') { '&' } else { '|' };
        while let Some(after) = rest.strip_prefix(operator) {
            *rest = after;
            let next = self.operand(rest, depth)?;
            is_met = if operator == '&' {
                is_met && next
            } else {
                is_met || next
            };
        }
        Some(is_met)
    }

    fn operand(&self, rest: &mut &str, depth: usize) -> Option<bool> {
        let text = Some(rest.trim_start()).filter(|_| depth < MAX_DEPTH)?;
        if let Some(after) = text.strip_prefix('!') {
            *rest = after;
            return Some(!self.operand(rest, depth + 1)?);
        }
        if let Some(after) = text.strip_prefix('(') {
            *rest = after;
            let is_met = self.combination(rest, depth + 1)?;
            *rest = rest.strip_prefix(')')?.trim_start();
            return Some(is_met);
        }
        let name;
        (name, *rest) = text.split_at(text.find(['(', ')', '&', '|', '!']).unwrap_or(text.len()));
        (!name.is_empty()).then(|| self.names.iter().any(|active| active == name.trim_end()))
    }
}

/// The key that ties `source` to some profiles, and its first value.
pub(super) fn condition(source: &Source) -> Option<(&'static str, &Property)> {
    let first = |key| Some((key, list_in(source, key)?[0]));
    first(ON_PROFILE).or_else(|| first(OLD_ON_PROFILE).filter(|(_, old)| !old.text.is_empty()))
}

pub(super) fn has_old_condition(source: &Source) -> bool {
    condition(source).is_some_and(|(key, _)| key == OLD_ON_PROFILE)
}

/// A key by which `source` makes one profile bring in others.
pub(super) fn grouping(source: &Source) -> Option<(&'static str, &Property)> {
    let first = |key| Some((key, source.get(key).or_else(|| source.first_below(key))?));
    first(GROUP).or_else(|| first(INCLUDE))
}

/// Whether `source` is in force by its condition on the cloud platform, which Spring detects where the
/// service runs.
pub(super) fn platform_standing(
    source: &Source,
    properties: &Properties,
) -> Result<Standing, Problem> {
    let Some(condition) = source.get(ON_PLATFORM) else {
        return Ok(Standing::InForce);
    };
    let wanted = super::source::relaxed(&properties.fill(ON_PLATFORM, condition)?.text);
    let platform = match properties.given("spring.main.cloud-platform")? {
        Some(platform) => Some(super::source::relaxed(platform.known()?)),
        None => properties
            .given("kubernetes.service.host")?
            .map(|_| "kubernetes".into()),
    };
    Ok(match platform {
        Some(platform) if platform == wanted => Standing::InForce,
        Some(_) => Standing::Ignored,
        None => Standing::Assumed(condition.place.problem(format_args!(
            "`{ON_PLATFORM}` depends on where the service runs: name its platform, or `none`, in SPRING_MAIN_CLOUDPLATFORM"
        ))),
    })
}
