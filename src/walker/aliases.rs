//! A user's own names for entities.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::graph::{Graph, ReadReport};
use crate::store::{Input, Rows, without_margin};

/// Another name for an entity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alias {
    /// What people say.
    pub alias: String,
    /// The entity's name in the graph.
    pub entity: String,
}

impl From<(String, String)> for Alias {
    /// Converts an entry of [`ReadReport::aliases`].
    fn from((alias, entity): (String, String)) -> Self {
        Self { alias, entity }
    }
}

/// The columns of a file of aliases.
#[derive(Clone, Copy)]
enum Layout {
    Headed {
        alias: usize,
        entity: usize,
    },
    AliasFirst,
    /// An entity and then any number of aliases, as in Wikidata5M.
    EntityFirst,
}

impl Alias {
    /// Reads a delimited file with an alias and then its entity on each line, or an entity and then
    /// its aliases. A header of `alias` and `entity` may give them in either order. An entity that
    /// is not in `graph` is an error.
    pub fn read(path: impl AsRef<Path>, graph: &Graph) -> Result<Vec<Self>> {
        Ok(read_file(path.as_ref(), graph, false)?.0)
    }

    /// As [`Self::read`], but skips and counts the lines whose entity is not in `graph`, unless that is all of them.
    pub fn read_with_report(
        path: impl AsRef<Path>,
        graph: &Graph,
    ) -> Result<(Vec<Self>, ReadReport)> {
        read_file(path.as_ref(), graph, true)
    }
}

fn read_file(path: &Path, graph: &Graph, skip_absent: bool) -> Result<(Vec<Alias>, ReadReport)> {
    let input = Input::read(path)?;
    let (rows, header) = Rows::new(&input).prefer_tabs().below(|row| {
        let column = |name| row.iter().position(|field| field.eq_ignore_ascii_case(name));
        Some(Layout::Headed { alias: column("alias")?, entity: column("entity")? })
    });
    let layout = header.unwrap_or_else(|| detect_layout(&rows, graph));
    let mut report = ReadReport::new(format!("aliases in {}", rows.describe()));
    report.details.push(
        match layout {
            Layout::Headed { .. } => "columns by heading",
            Layout::AliasFirst => "an alias, then its entity",
            Layout::EntityFirst => "an entity, then its aliases",
        }
        .to_owned(),
    );

    let mut aliases = Vec::new();
    let mut first_absent = None;
    rows.for_each(|line, fields| {
        let fields = without_margin(fields);
        let (entity, texts) = match layout {
            Layout::Headed { alias, entity } => (fields.get(entity), fields.get(alias..=alias)),
            Layout::AliasFirst => (fields.get(1).filter(|_| fields.len() == 2), fields.get(..1)),
            Layout::EntityFirst => (fields.first(), fields.get(1..)),
        };
        let (Some(entity), Some(texts)) =
            (entity.filter(|name| !name.is_empty()), texts.filter(|texts| *texts != [""]))
        else {
            return Err(input.error(line, "each line needs two fields: an alias, then its entity"));
        };
        let Some(id) = graph.find_entity(entity) else {
            first_absent.get_or_insert_with(|| (line, (*entity).to_owned()));
            report.skip("an entity that is not in the graph", line);
            return Ok(());
        };
        let create_alias = |text: &&str| Alias {
            alias: (*text).to_owned(),
            entity: graph.entities().name(id.0).to_owned(),
        };
        aliases.extend(texts.iter().filter(|text| !text.is_empty()).map(create_alias));
        Ok(())
    })?;
    if let Some((line, entity)) = first_absent.filter(|_| !skip_absent || aliases.is_empty()) {
        graph.entity(&entity).map_err(|error| input.error(line, error.to_string()))?;
    }
    Ok((aliases, report))
}

/// The entities are in the one of the first two columns that names more of the graph's.
fn detect_layout(rows: &Rows, graph: &Graph) -> Layout {
    const SUFFICIENT_MATCH_COUNT: usize = 1000;
    let mut match_counts = [0; 2];
    rows.any(|fields| {
        for (count, field) in match_counts.iter_mut().zip(fields) {
            *count += usize::from(graph.find_entity(field).is_some());
        }
        match_counts.contains(&SUFFICIENT_MATCH_COUNT)
    });
    let is_wide = rows.sample().iter().any(|row| without_margin(row).len() > 2);
    match match_counts {
        [first, second] if first > second || (is_wide && first == second && first > 0) => {
            Layout::EntityFirst
        }
        _ => Layout::AliasFirst,
    }
}
