//! The comparison with the peers, as a bar chart in SVG.

use crate::report::number;
use crate::results::{CPU, RATE, Results, Row, Spread};

type Measure = (&'static str, fn(&Row) -> Option<Spread>);

const EFFICIENCY: Measure = ("records per CPU-second", |row| {
    let cost = row.spread(CPU)?;
    let [low, median, high] = [cost.high, cost.median, cost.low].map(|ns| 1e9 / ns);
    Some(Spread { low, median, high })
});
const SPEED: Measure = ("records per second", |row| row.spread(RATE));

const PANELS: [(&str, Measure); 6] = [
    ("forward-100", EFFICIENCY),
    ("forward-1k", EFFICIENCY),
    ("json", EFFICIENCY),
    ("count", EFFICIENCY),
    ("wait", SPEED),
    ("http", SPEED),
];

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 450;
const LINE: usize = 22;
/// Where bars begin, and how long the longest is.
const BARS: (f64, f64) = (190.0, 180.0);

/// A bar is a median, and its whisker the range of the rounds.
pub fn svg(results: &Results) -> String {
    let panels: Vec<_> = (PANELS.iter())
        .filter_map(|&(workload, measure)| panel(workload, measure, results.rows(workload)))
        .collect();
    let (mut body, mut top) = (String::new(), LINE / 2);
    for side_by_side in panels.chunks(COLUMNS) {
        for (column, (shapes, _)) in side_by_side.iter().enumerate() {
            let left = column * PANEL_WIDTH;
            body += &format!("<g transform='translate({left} {top})'>\n{shapes}</g>\n");
        }
        top += LINE * (side_by_side.iter()).fold(0, |most, (_, bars)| most.max(bars + 2));
    }
    let width = COLUMNS * PANEL_WIDTH;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{top}' \
         viewBox='0 0 {width} {top}' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <title>wasmill and its peers; longer is better</title>\n\
         <rect width='{width}' height='{top}' fill='#fff'/>\n{body}</svg>\n"
    )
}

/// Its shapes, and how many bars it has.
fn panel(workload: &str, (unit, measure): Measure, rows: &[Row]) -> Option<(String, usize)> {
    let mut bars: Vec<_> = (rows.iter())
        .filter_map(|row| Some((&row.name, measure(row)?)))
        .collect();
    bars.sort_by(|(_, a), (_, b)| b.median.total_cmp(&a.median));
    let most = (bars.iter().map(|(_, spread)| spread.high)).reduce(f64::max)?;
    let (left, length) = BARS;
    let mut shapes = format!(
        "<text x='12' y='14'><tspan font-weight='bold'>{workload}</tspan>: {unit}</text>\n"
    );
    for (line, (name, spread)) in (1..).zip(&bars) {
        let [low, median, high] =
            [spread.low, spread.median, spread.high].map(|v| v / most * length);
        let colour = if name.starts_with("wasmill") {
            "#0969da"
        } else {
            "#afb8c1"
        };
        shapes += &format!(
            "<g transform='translate({left} {})'>\
             <text x='-8' y='13' text-anchor='end'>{name}</text>\
             <rect width='{median:.1}' height='17' fill='{colour}'/>\
             <path d='M{low:.1} 8.5H{high:.1}' stroke='#1f2328'/>\
             <text x='{:.1}' y='13'>{}</text></g>\n",
            line * LINE,
            high + 6.0,
            number(spread.median),
        );
    }
    Some((shapes, bars.len()))
}
