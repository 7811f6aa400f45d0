//! Salt reads YAML 1.1 and our parser reads 1.2. They tokenize punctuation differently, as in
//! `[::1]`, `{a:, b}` and `[a, -]`, which matters for one-line arguments. This module tokenizes a
//! line as Salt does, and adds spaces so that both versions agree.

/// `line` with a space after each token. `None` if Salt cannot tokenize it.
pub fn spaced(line: &str) -> Option<String> {
    let mut out = String::with_capacity(2 * line.len());
    let mut rest = line.trim_start_matches(' ');
    out.push_str(&line[..line.len() - rest.len()]);
    let (mut depth, mut has_key) = (0_usize, false);
    while let Some(first) = rest.chars().next().filter(|first| *first != '#') {
        let stands_alone = ends_word(&rest[first.len_utf8()..]);
        let is_marker = rest.len() == line.len() && (rest == "---" || rest.starts_with("--- "));
        let length = match first {
            _ if is_marker => 3,
            '[' | '{' | ']' | '}' | ',' => 1,
            '-' if stands_alone => 1,
            '?' | ':' if stands_alone || depth > 0 => 1,
            '&' | '*' => anchor(rest)?,
            '!' => tag(rest, depth > 0)?,
            '\'' | '"' => quoted(rest, first)?,
            '|' | '>' if depth == 0 => rest.find('#').unwrap_or(rest.len()),
            '|' | '>' | '%' | '@' | '`' => return None,
            _ => plain(rest, depth > 0)?,
        };
        let (token, after) = rest.split_at(length);
        match token {
            "[" | "{" => depth += 1,
            "]" | "}" => depth = depth.checked_sub(1)?,
            ":" if !has_key && (stands_alone || depth > 0) => return None,
            "-" if stands_alone && depth > 0 => return None,
            _ => {}
        }
        has_key = !is_marker && !matches!(token, "[" | "{" | "," | ":");
        has_key &= !(token == "-" && stands_alone);
        // Quote text that ends in `-` or `:`, or the added space would make it YAML syntax.
        if (token == "-" && !stands_alone) || (token.ends_with(':') && !"!:".contains(first)) {
            out.push_str(&format!("'{}'", token.replace('\'', "''")))
        } else {
            out.push_str(token)
        }
        out.push(' ');
        rest = after.trim_start_matches(' ');
    }
    Some(out)
}

fn ends_word(after: &str) -> bool {
    after.is_empty() || after.starts_with(' ')
}

/// The length of the first character plus the letters, digits and `marks` that follow it.
fn run(text: &str, marks: &str) -> usize {
    let belongs = |char: char| char.is_ascii_alphanumeric() || marks.contains(char);
    text.len() - text[1..].trim_start_matches(belongs).len()
}

fn anchor(text: &str) -> Option<usize> {
    let length = run(text, "-_");
    let after = &text[length..];
    let ends = ends_word(after) || after.starts_with(['?', ':', ',', ']', '}', '%', '@', '`']);
    (length > 1 && ends).then_some(length)
}

fn tag(text: &str, in_brackets: bool) -> Option<usize> {
    let length = if text.starts_with("!<") {
        text.find('>')? + 1
    } else {
        run(text, "-_;/?:@&=+$.%!~*'()")
    };
    let after = &text[length..];
    (ends_word(after) || (in_brackets && after.starts_with(','))).then_some(length)
}

fn quoted(text: &str, quote: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, char)) = chars.next() {
        let is_escape = match quote {
            '"' => char == '\\',
            _ => text[at..].starts_with("''"),
        };
        if is_escape {
            chars.next();
        } else if char == quote {
            return Some(at + 1);
        }
    }
    None
}

fn plain(text: &str, in_brackets: bool) -> Option<usize> {
    for (at, char) in text.char_indices() {
        let after = &text[at + char.len_utf8()..];
        let ends = match char {
            ':' if in_brackets && after.starts_with([',', '?', '[', ']', '{', '}']) => return None,
            ':' => ends_word(after),
            ' ' => after.starts_with('#'),
            ',' | '[' | ']' | '{' | '}' => in_brackets,
            _ => false,
        };
        if ends {
            return Some(at);
        }
    }
    Some(text.len())
}
