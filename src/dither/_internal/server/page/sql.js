// Writing SQL. Names and values are quoted, so that they stay names and values.

// The words that DuckDB does not take as a bare name.
const RESERVED = new Set(
  `all analyse analyze and anti any array as asc asof asymmetric at authorization between binary both by case cast check
  collate collation column concurrently constraint create cross current_date current_time current_timestamp current_user
  default deferrable desc describe distinct do else end except exists false fetch filter for foreign freeze from full glob
  grant group having ilike in initially inner intersect interval into is isnull join lambda lateral leading left like limit
  natural not notnull null offset on only or order outer over overlaps pivot pivot_longer pivot_wider placing positional
  primary qualify references returning right select semi show similar some summarize symmetric table tablesample then to
  trailing true union unique unpack unpivot user using values variadic verbose when where window with`.split(/\s+/),
);

export function quoted(name) {
  const bare = /^[a-z_]\w*$/i.test(name) && !RESERVED.has(name.toLowerCase());
  return bare ? name : `"${name.replaceAll('"', '""')}"`;
}

export function literal(value, type) {
  const words = String(value);
  if (type === "boolean" && /^(true|false)$/i.test(words)) return words.toUpperCase();
  if ((type === "integer" || type === "number") && /^-?\d+(\.\d+)?$/.test(words)) return words;
  return `'${words.replaceAll("'", "''")}'`;
}

// Keys and figures are {name, sql}, and conditions are SQL.
export function select({ source, keys = [], figures, conditions = [] }) {
  const taken = new Set();
  const term = ({ name, sql }) => {
    let unique = name;
    for (let n = 2; taken.has(unique.toLowerCase()); n++) unique = `${name}_${n}`;
    taken.add(unique.toLowerCase());
    return sql === quoted(unique) ? sql : `${sql} AS ${quoted(unique)}`;
  };
  const terms = [...keys, ...figures].map(term);
  const clauses = [
    `SELECT ${terms.join(terms.join(", ").length > 60 ? ",\n       " : ", ")}`,
    `FROM ${source}`,
    conditions.length && `WHERE ${conditions.join(" AND ")}`,
    keys.length && `GROUP BY ${keys.map(({ sql }) => sql).join(", ")}`,
  ];
  return clauses.filter(Boolean).join("\n");
}
