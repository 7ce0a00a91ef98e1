//! Recognizes the header of a triples file.

use crate::text::fold;

/// The headings of a subject and its object, which match only together. The first pair found wins.
const PAIRS: [[&str; 2]; 17] = [
    ["node1", "node2"],
    [":start", ":end"],
    ["subject", "object"],
    ["head", "tail"],
    ["subj", "obj"],
    ["entity1", "entity2"],
    ["e1", "e2"],
    ["s", "o"],
    ["h", "t"],
    // Tables have these headings too.
    ["source", "target"],
    ["source", "destination"],
    ["src", "dst"],
    ["from", "to"],
    ["entity", "value"],
    ["subject", "value"],
    ["subject", "target"],
    ["entity", "target"],
];
/// How many of the first [`PAIRS`] occur only in triples.
const UNAMBIGUOUS_PAIR_COUNT: usize = 9;
/// The headings of a relation, in order of preference.
const RELATION_HEADINGS: [&str; 15] = [
    "predicate",
    "relation",
    "relationtype",
    "relationship",
    "relationshiptype",
    "property",
    "rel",
    "pred",
    "edge",
    "edgetype",
    "attribute",
    "label",
    "type",
    "p",
    "r",
];
/// The other columns of an edge list.
const EDGE_HEADINGS: [&str; 9] =
    ["id", "weight", "type", "label", "score", "confidence", "timestamp", "timeset", "key"];
/// What data frames call their index.
const INDEX_HEADINGS: [&str; 3] = ["", "unnamed0", "index"];

/// A header that names a subject and an object.
pub(crate) struct Header {
    pub(super) subject: usize,
    pub(super) object: usize,
    /// The columns that may contain the relation, in order of preference.
    pub(super) relations: Vec<usize>,
    /// Whether a table of entities could have this header too.
    pub(crate) is_ambiguous: bool,
    pub(super) is_kgtk: bool,
}

impl Header {
    pub(crate) fn parse(fields: &[impl AsRef<str>]) -> Option<Self> {
        let headings: Vec<String> =
            fields.iter().map(|field| normalize_heading(field.as_ref())).collect();
        let find = |name: &str| headings.iter().position(|heading| heading == name);
        let named: Vec<usize> = (0..headings.len())
            .filter(|&index| !INDEX_HEADINGS.contains(&&*headings[index]))
            .collect();
        let mut relations: Vec<usize> = RELATION_HEADINGS.into_iter().filter_map(find).collect();
        let pair = PAIRS
            .iter()
            .enumerate()
            .find_map(|(rank, [subject, object])| Some((rank, find(subject)?, find(object)?)));
        let Some((rank, subject, object)) = pair else {
            return Self::parse_three_columns(&headings, &named, relations);
        };
        let others = || named.iter().copied().filter(|&index| index != subject && index != object);
        let is_edge_column = |index: usize| EDGE_HEADINGS.contains(&&*headings[index]);
        let is_edge_list = named.len() <= 3
            || others().any(|index| is_relation_heading(&headings[index]))
            || others().all(|index| relations.contains(&index) || is_edge_column(index));
        let is_unambiguous =
            is_edge_list || (rank < UNAMBIGUOUS_PAIR_COUNT && !relations.is_empty());
        if relations.is_empty() && named.len() == 3 {
            relations.extend(others());
        } else if relations.is_empty() && !is_edge_list {
            return None;
        }
        Some(Self { subject, object, relations, is_ambiguous: !is_unambiguous, is_kgtk: rank == 0 })
    }

    /// Three columns need no known pair, since no other column competes for a role.
    fn parse_three_columns(
        headings: &[String],
        named: &[usize],
        relations: Vec<usize>,
    ) -> Option<Self> {
        let &[first, second, third] = named else { return None };
        let find_role = |role: usize| {
            named
                .iter()
                .copied()
                .find(|&index| PAIRS.iter().any(|pair| pair[role] == headings[index]))
        };
        let (subject, relation, object) = match (find_role(0), &relations[..], find_role(1)) {
            (Some(subject), &[relation], Some(object)) => (subject, relation, object),
            _ if is_relation_heading(&headings[second]) => (first, second, third),
            // A data frame's numbered columns.
            _ if [first, second, third].map(|index| &*headings[index]) == ["0", "1", "2"] => {
                (first, second, third)
            }
            _ => return None,
        };
        Some(Self {
            subject,
            object,
            relations: vec![relation],
            is_ambiguous: false,
            is_kgtk: false,
        })
    }
}

/// Whether `row` has a heading that hardly any relation, entity or attribute is named.
pub(crate) fn has_relation_heading(row: &[impl AsRef<str>]) -> bool {
    row.iter().any(|field| is_relation_heading(&normalize_heading(field.as_ref())))
}

pub(super) fn is_index_heading(field: &str) -> bool {
    INDEX_HEADINGS.contains(&&*normalize_heading(field))
}

fn is_relation_heading(heading: &str) -> bool {
    matches!(heading, "relation" | "relationtype" | "predicate" | "rel")
}

/// Folds a heading, and removes its spaces and a suffix such as `_id`.
fn normalize_heading(field: &str) -> String {
    // Neo4j writes `:START_ID` or `person:START_ID(People)`, and its APOC export writes `_start`.
    for (marker, exported, heading) in
        [(":START_ID", "_start", ":start"), (":END_ID", "_end", ":end")]
    {
        if field == exported || field.to_ascii_uppercase().replace(' ', "_").contains(marker) {
            return heading.to_owned();
        }
    }
    let joined = fold(field).replace(' ', "");
    let stem =
        ["name", "entity", "node", "id"].iter().find_map(|suffix| joined.strip_suffix(suffix));
    stem.filter(|stem| stem.len() > 2).unwrap_or(&joined).to_owned()
}
