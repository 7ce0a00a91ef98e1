//! The paper's Figure 2, for the part of the graph that matters.

use std::collections::BTreeSet;

use super::Marginals;
use super::ranking::{figure, odds};

const MAX_ROWS: usize = 20;
const MAX_LABEL_CHARS: usize = 34;
const MARGIN: usize = 20;
const TOP: usize = 76;
const BOX_WIDTH: usize = 270;
const BOX_HEIGHT: usize = 38;
const COLUMN_STEP: usize = BOX_WIDTH + 110;
const ROW_STEP: usize = BOX_HEIGHT + 10;

const NEUTRAL: [f64; 3] = [247.0, 247.0, 245.0];
const HOT: [f64; 3] = [178.0, 34.0, 24.0];
const COLD: [f64; 3] = [28.0, 88.0, 166.0];

/// A column of nodes with a colour scale of its own, since each step from the evidence shrinks the signal by J.
struct Column {
    title: &'static str,
    nodes: Vec<usize>,
}

impl Marginals<'_> {
    /// An SVG of the values that the user spoke of, the `k` best entities (20 at most), and their other values.
    pub fn heatmap(&self, k: usize) -> String {
        let columns = self.columns(k.min(MAX_ROWS));
        let rows = columns.iter().map(|column| column.nodes.len()).fold(1, usize::max);
        let (width, height) =
            (2 * MARGIN + 2 * COLUMN_STEP + BOX_WIDTH, TOP + rows * ROW_STEP + MARGIN);
        let top = |column: &Column, row: usize| {
            TOP + (rows - column.nodes.len() + 2 * row) * ROW_STEP / 2
        };
        let mut svg = vec![
            format!(
                r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">"#
            ),
            format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#),
        ];
        for (index, pair) in columns.windows(2).enumerate() {
            let (x1, x2) =
                (MARGIN + index * COLUMN_STEP + BOX_WIDTH, MARGIN + (index + 1) * COLUMN_STEP);
            for (from, &node) in pair[0].nodes.iter().enumerate() {
                let neighbours = self.ikg.network.graph.neighbours(node);
                for to in neighbours
                    .filter_map(|(other, _)| pair[1].nodes.iter().position(|&it| it == other))
                {
                    let [y1, y2] =
                        [top(&pair[0], from), top(&pair[1], to)].map(|y| y + BOX_HEIGHT / 2);
                    let bend = (x1 + x2) / 2;
                    svg.push(format!(
                        r##"<path d="M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}" fill="none" stroke="#555" stroke-opacity="0.45"/>"##
                    ));
                }
            }
        }
        for (index, column) in columns.iter().enumerate() {
            let x = MARGIN + index * COLUMN_STEP;
            let largest =
                column.nodes.iter().map(|&node| self.fields[node].abs()).fold(0.0, f64::max);
            svg.push(legend(column.title, x, largest));
            for (row, &node) in column.nodes.iter().enumerate() {
                svg.push(self.node_box(
                    node,
                    x,
                    top(column, row),
                    self.fields[node] / largest.max(f64::MIN_POSITIVE),
                ));
            }
        }
        svg.join("\n") + "\n</svg>\n"
    }

    fn columns(&self, k: usize) -> [Column; 3] {
        let (catalog, network) = (&self.ikg.catalog, &self.ikg.network);
        let strongest = |nodes: BTreeSet<usize>| {
            let mut nodes = Vec::from_iter(nodes);
            nodes.sort_by(|&a, &b| self.fields[b].abs().total_cmp(&self.fields[a].abs()));
            nodes.truncate(MAX_ROWS.min(k.max(12)));
            nodes
        };
        let spoken: BTreeSet<usize> =
            network.evidence(catalog, &self.state).map(|(node, _)| node).collect();
        let entities: Vec<usize> = self.best_nodes(if spoken.is_empty() { 0 } else { k }).collect();
        let reached = entities
            .iter()
            .flat_map(|&entity| network.graph.neighbours(entity))
            .map(|(node, _)| node);
        let others = reached.filter(|node| !spoken.contains(node)).collect();
        let stated = spoken.into_iter().filter(|&node| node < network.value_count).collect();
        [
            Column { title: "Evidence", nodes: strongest(stated) },
            Column { title: "Best entities", nodes: entities },
            Column { title: "Their other values", nodes: strongest(others) },
        ]
    }

    /// `heat` runs from −1 to 1.
    fn node_box(&self, node: usize, x: usize, y: usize, heat: f64) -> String {
        let (catalog, network) = (&self.ikg.catalog, &self.ikg.network);
        let name = if node < network.value_count {
            catalog.slot(network.value_at(node)).to_string()
        } else {
            catalog.entity_name(network.entity_at(node)).to_owned()
        };
        let mut label: String = name.chars().take(MAX_LABEL_CHARS).collect();
        label.extend((label.len() < name.len()).then_some('…'));
        let (log_odds, probability) = odds(self.fields[node]);
        let ink = if heat.abs() > 0.62 { "white" } else { "#111" };
        format!(
            r##"<g transform="translate({x} {y})" fill="{ink}"><title>{}</title><rect width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="6" fill="{}" stroke="#777"/><text x="9" y="16">{}</text><text x="9" y="31" font-size="11">log-odds {} · p {probability:.6}</text></g>"##,
            escape(&name),
            colour(heat),
            escape(&label),
            figure(log_odds),
        )
    }
}

fn legend(title: &str, x: usize, largest_field: f64) -> String {
    const STEPS: usize = 9;
    let swatch = |step: usize| {
        let fill = colour(2.0 * step as f64 / (STEPS - 1) as f64 - 1.0);
        format!(
            r#"<rect x="{}" y="32" width="{}" height="8" fill="{fill}"/>"#,
            step * BOX_WIDTH / STEPS,
            BOX_WIDTH / STEPS
        )
    };
    let (swatches, end) = ((0..STEPS).map(swatch).collect::<String>(), odds(largest_field).0);
    format!(
        r##"<g transform="translate({x} 0)"><text y="24" font-weight="bold">{title}</text>{swatches}<g font-size="11" fill="#555"><text y="54">{}</text><text x="{}" y="54" text-anchor="middle">log-odds 0</text><text x="{BOX_WIDTH}" y="54" text-anchor="end">{}</text></g></g>"##,
        figure(-end),
        BOX_WIDTH / 2,
        figure(end),
    )
}

fn colour(heat: f64) -> String {
    let end = if heat < 0.0 { COLD } else { HOT };
    let [red, green, blue] =
        [0, 1, 2].map(|at| (NEUTRAL[at] + heat.abs() * (end[at] - NEUTRAL[at])).round() as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Text as the content of an XML element, without the characters that XML forbids.
fn escape(text: &str) -> String {
    let allowed =
        text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    allowed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
