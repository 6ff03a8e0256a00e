//! What stands between `${{` and `}}`: paths, literals, comparisons, `&&`, `||`, `!`, `contains` and `| length`.

use std::cmp::Ordering;

use serde_json::Value;

/// Bounds the depth of the tree too.
const MOST_TOKENS: usize = 200;
const SYMBOLS: [&str; 12] = ["==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "(", ")", "|"];
/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "contains"]];

#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    Literal(Value),
    Path(Vec<String>),
    Not(Box<Self>),
    Length(Box<Self>),
    Binary(&'static str, Box<[Self; 2]>),
}

#[derive(Debug, PartialEq)]
enum Token {
    Symbol(&'static str),
    Operand(Expression),
}

type Tokens = std::iter::Peekable<std::vec::IntoIter<Token>>;

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parse = || {
            let mut tokens = tokens(text)?.into_iter().peekable();
            binary(&mut tokens, 0).filter(|_| tokens.next().is_none())
        };
        parse().ok_or_else(|| format!("`{:.120}` is not an expression that can be evaluated", text.trim()))
    }

    /// What is not there is null.
    pub fn evaluate(&self, scope: &Value) -> Value {
        match self {
            Self::Literal(value) => value.clone(),
            Self::Path(path) => {
                let start = if scope.get(&path[0]).is_some() { scope } else { &scope["inputs"] };
                let step = |value: &'_ Value, key: &String| match (value, key.parse::<usize>()) {
                    (Value::Array(items), Ok(n)) => items.get(n).cloned(),
                    (Value::Array(_) | Value::String(_), _) if key == "length" => Some(length(value)),
                    _ => None,
                };
                let (mut value, mut keys) = (start, path.iter().peekable());
                while let Some(inner) = keys.peek().and_then(|key| value.get(*key)) {
                    (value, _) = (inner, keys.next());
                }
                let rest = |value: Value, key| step(&value, key).or_else(|| value.get(key).cloned());
                keys.try_fold(value.clone(), rest).unwrap_or_default()
            }
            Self::Not(inner) => (!inner.holds(scope)).into(),
            Self::Length(inner) => length(&inner.evaluate(scope)),
            Self::Binary(operator, sides) => {
                let [left, right] = [&sides[0], &sides[1]].map(|side| side.evaluate(scope));
                let order = compare(&left, &right);
                Value::Bool(match *operator {
                    "||" => return if is_true(&left) { left } else { right },
                    "&&" => return if is_true(&left) { right } else { left },
                    "==" => order == Some(Ordering::Equal),
                    "!=" => order != Some(Ordering::Equal),
                    "<" => order.is_some_and(Ordering::is_lt),
                    "<=" => order.is_some_and(Ordering::is_le),
                    ">" => order.is_some_and(Ordering::is_gt),
                    ">=" => order.is_some_and(Ordering::is_ge),
                    _ => left
                        .as_array()
                        .map_or_else(|| as_text(&left).contains(&as_text(&right)), |items| items.contains(&right)),
                })
            }
        }
    }

    pub fn holds(&self, scope: &Value) -> bool {
        is_true(&self.evaluate(scope))
    }

    pub fn paths(&self) -> Vec<&[String]> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Path(path) => vec![path],
            Self::Not(inner) | Self::Length(inner) => inner.paths(),
            Self::Binary(_, sides) => sides.iter().flat_map(Self::paths).collect(),
        }
    }
}

/// A value as it stands in a text.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A model or a command says `false` in text, so that counts as false.
fn is_true(value: &Value) -> bool {
    !agent_core::settings::is_empty(value) && !["", "false", "0", "0.0"].contains(&as_text(value).trim())
}

fn length(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        other => as_text(other).chars().count(),
    }
    .into()
}

/// Numbers compare as numbers, also where they come as text. Null equals only itself.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let (a, b) = (as_text(left), as_text(right));
    match (a.trim().parse::<f64>(), b.trim().parse::<f64>()) {
        _ if left == right => Some(Ordering::Equal),
        _ if left.is_null() || right.is_null() => None,
        // Two texts such as 1.10 and 1.1 are not the same.
        (Ok(a), Ok(b)) if left.is_number() || right.is_number() || a != b => a.partial_cmp(&b),
        _ if left.is_number() || right.is_number() => None,
        _ => Some(a.cmp(&b)),
    }
}

fn tokens(text: &str) -> Option<Vec<Token>> {
    let (mut found, mut rest) = (Vec::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let (token, length) = if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len() + usize::from(["===", "!=="].iter().any(|it| rest.starts_with(it))))
        } else if first == '\'' || first == '"' {
            let (inner, _) = rest[1..].split_once(first)?;
            (Token::Operand(Expression::Literal(inner.into())), inner.len() + 2)
        } else {
            let word = rest
                .split(|c: char| !c.is_alphanumeric() && !"_-.[]".contains(c))
                .next()
                .filter(|it| !it.is_empty())?;
            let token = match (word.to_ascii_lowercase().as_str(), serde_json::from_str(word)) {
                ("and", _) => Token::Symbol("&&"),
                ("or", _) => Token::Symbol("||"),
                ("not", _) => Token::Symbol("!"),
                ("contains", _) => Token::Symbol("contains"),
                (_, Ok(value)) => Token::Operand(Expression::Literal(value)),
                _ => Token::Operand(Expression::Path(
                    word.replace(']', "").split(['.', '[']).map(str::to_owned).collect(),
                )),
            };
            (token, word.len())
        };
        found.push(token);
        rest = rest.get(length..).filter(|_| found.len() <= MOST_TOKENS)?.trim_start();
    }
    Some(found)
}

fn binary(tokens: &mut Tokens, level: usize) -> Option<Expression> {
    let Some(operators) = OPERATORS.get(level) else { return unary(tokens) };
    let mut left = binary(tokens, level + 1)?;
    while let Some(Token::Symbol(operator)) =
        tokens.next_if(|it| matches!(it, Token::Symbol(it) if operators.contains(it)))
    {
        left = Expression::Binary(operator, Box::new([left, binary(tokens, level + 1)?]));
    }
    Some(left)
}

fn unary(tokens: &mut Tokens) -> Option<Expression> {
    let mut operand = match tokens.next()? {
        Token::Operand(operand) => operand,
        Token::Symbol("!") => Expression::Not(Box::new(unary(tokens)?)),
        Token::Symbol("(") => binary(tokens, 0).filter(|_| tokens.next() == Some(Token::Symbol(")")))?,
        Token::Symbol(_) => return None,
    };
    while tokens.next_if_eq(&Token::Symbol("|")).is_some() {
        tokens.next_if_eq(&Token::Operand(Expression::Path(vec!["length".into()])))?;
        operand = Expression::Length(Box::new(operand));
    }
    Some(operand)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn expressions_mean_what_they_look_like() {
        let scope = json!({"inputs": {"n": "10", "who": {"name": "ada"}}, "steps": {"a-b": {"outputs": {"list": [{"x": 1}], "ok": "false"}}}});
        for (text, expected) in [
            ("inputs.n > 9 && inputs.n === 10", json!(true)),
            ("who.email || who.name || 'unknown'", json!("ada")),
            ("steps.a-b.outputs.list[0].x", json!(1)),
            ("steps.a-b.outputs.list | length == 1 AND steps.a-b.outputs.list.length == 1", json!(true)),
            ("steps.a-b.outputs.ok == false and not steps.a-b.outputs.ok", json!(true)),
            ("steps.gone.outputs.n < 1 || steps.gone.outputs.n == '' || who.name > 3", json!(false)),
            ("steps.gone != null", json!(false)),
            ("inputs.n > '9' && '1.10' != '1.1'", json!(true)),
            ("true || false && false", json!(true)),
            ("(true || false) && false", json!(false)),
            ("who.name contains 'd'", json!(true)),
        ] {
            assert_eq!(Expression::parse(text).unwrap().evaluate(&scope), expected, "{text}");
        }
        for wrong in ["", "a ==", "a = b", "(a", "a b", "'a", "a | filter(b)", &"(".repeat(100_000)] {
            assert!(Expression::parse(wrong).is_err(), "{wrong:.20}");
        }
    }

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn negation_and_brackets_hold_for_whatever_parses(words in prop::collection::vec(r"a|é\[0\]|1|'x'|==|<|&&|\|\||!|\(|\)|\| length|\.", 1..7)) {
            let (text, scope) = (words.join(" "), json!({"inputs": {"a": 1, "é": ["x"]}}));
            if let Ok(plain) = Expression::parse(&text) {
                prop_assert_eq!(Expression::parse(&format!("!({text})")).unwrap().holds(&scope), !plain.holds(&scope));
            }
        }
    }
}
