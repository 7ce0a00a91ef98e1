//! The names of predicates, and of resources without a label.

use std::collections::{HashMap, HashSet};

use crate::graph::Names;
use crate::graph::labels::{LITERAL, Labels};
use crate::text::normalize_name;

/// The last segment of an IRI.
pub(super) fn get_local_name(iri: &str) -> &str {
    iri.rsplit(['#', '/']).find(|part| !part.is_empty()).unwrap_or(iri)
}

pub(super) fn decode(name: &str) -> String {
    normalize_name(&percent_encoding::percent_decode_str(name).decode_utf8_lossy()).into_owned()
}

/// For each IRI whose name contains a slash, as `AC/DC` does, the offset of that name.
///
/// Its first segment must be capitalized or a number, and either follow a wiki's namespace or be
/// all that distinguishes it from another IRI.
pub(super) fn find_names_with_slashes(identifiers: &Names) -> HashMap<String, usize> {
    let starts_name =
        |text: &str| text.starts_with(|first: char| first.is_uppercase() || first.is_ascii_digit());
    let find_offset = |iri: &str| {
        let (directory, last) = iri.rsplit_once('/')?;
        let (parent, _) = directory.rsplit_once('/')?;
        let path_start = iri.len().min(iri.bytes().position(|byte| byte == b':')? + 3);
        let has_capital = iri.as_bytes()[path_start..directory.len().max(path_start)]
            .windows(2)
            .any(|pair| pair[0] == b'/' && !pair[1].is_ascii_lowercase());
        if !has_capital || iri.starts_with(LITERAL) || last.is_empty() || iri.contains('#') {
            return None;
        }
        let after_namespace = ["/resource/", "/wiki/"]
            .iter()
            .find_map(|namespace| Some(directory.find(namespace)? + namespace.len()));
        let offset = after_namespace
            .or_else(|| identifiers.id(&format!("{parent}/{last}")).map(|_| parent.len() + 1))?;
        starts_name(&iri[offset..]).then(|| (iri.to_owned(), offset))
    };
    identifiers.iter().filter_map(find_offset).collect()
}

/// A name for each predicate. Those that would share one are qualified, as `title (foaf)` is.
///
/// `properties` maps a Wikidata predicate to the entity that has its label.
pub(super) fn name_predicates(
    predicates: &Names,
    labels: &Labels,
    properties: &HashMap<String, String>,
) -> Vec<String> {
    let get_resource = |iri| properties.get(iri).map_or(iri, String::as_str);
    let resources: Names = predicates.iter().map(get_resource).collect();
    let resource_names = labels.get_names(&resources, |iri| decode(get_local_name(iri)));
    let get_name =
        |iri| &*resource_names[resources.id(get_resource(iri)).expect("it was inserted") as usize];
    let mut iris_by_name: HashMap<&str, HashSet<&str>> = HashMap::new();
    for iri in predicates.iter() {
        iris_by_name.entry(get_name(iri)).or_default().insert(strip_scheme(iri));
    }
    let mut owners: HashMap<String, &str> = HashMap::new();
    let qualify = |iri| {
        let name = get_name(iri);
        if iris_by_name[name].len() == 1 {
            return name.to_owned();
        }
        let location = strip_scheme(iri);
        let is_qualifier =
            |part: &&str| *part != name && *part != "ns" && part.contains(char::is_alphabetic);
        let qualifier = location.rsplit(['#', '/']).find(is_qualifier).unwrap_or(location);
        let qualified = format!("{name} ({qualifier})");
        match *owners.entry(qualified.clone()).or_insert(location) == location {
            true => qualified,
            false => format!("{name} ({location})"),
        }
    };
    predicates.iter().map(qualify).collect()
}

/// Files mix `http://schema.org/` and `https://schema.org/`, and mean one vocabulary.
fn strip_scheme(iri: &str) -> &str {
    iri.strip_prefix("https://").or(iri.strip_prefix("http://")).unwrap_or(iri)
}
