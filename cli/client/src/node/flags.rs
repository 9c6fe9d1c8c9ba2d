//! A VM's command line, read as `init`, `auth` and `inet_tls_dist` read it.

pub struct Flags(pub Vec<String>);

impl Flags {
    /// The words after each use of a flag.
    fn all<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a [String]> {
        let own = self.0.split(|word| word == "-extra").next().unwrap_or_default();
        own.chunk_by(|_, next| !next.starts_with('-')).filter(move |run| run[0] == flag).map(|run| &run[1..])
    }

    pub fn first<'a>(&'a self, flag: &'a str) -> Option<&'a str> {
        self.all(flag).next()?.first().map(String::as_str)
    }

    /// A parameter of the kernel application.
    pub fn kernel(&self, name: &str) -> Option<&str> {
        self.all("-kernel")
            .flat_map(|words| words.chunks_exact(2))
            .find(|pair| pair[0] == name)
            .map(|pair| &*pair[1])
    }

    /// `None` if it is in a file. One that is given twice does not count, nor one that is for a single peer.
    pub fn cookie(&self) -> Option<&str> {
        match &self.all("-setcookie").filter(|words| words.len() < 2).collect::<Vec<_>>()[..] {
            [[cookie]] => Some(cookie),
            _ => self.all("-nocookie").next().map(|_| "nocookie"),
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.first("-proto_dist").is_some_and(|protocol| protocol.ends_with("_tls"))
    }

    /// The files of the authorities, the certificate and the key with which it calls its peers, or else answers them.
    /// `options` is the text of its `-ssl_dist_optfile`.
    pub fn tls_files(&self, options: &str) -> [Option<String>; 3] {
        let pairs = self.all("-ssl_dist_opt").flat_map(|words| words.chunks_exact(2));
        let given: Vec<_> =
            pairs.map(|pair| (pair[0].clone(), pair[1].clone())).chain(texts_in(options)).collect();
        let find = |side, name| {
            given.iter().find(|(key, _)| *key == format!("{side}_{name}")).map(|(_, path)| path.clone())
        };
        let side = if find("client", "certfile").is_some() { "client" } else { "server" };
        let cert = find(side, "certfile");
        [
            find("client", "cacertfile").or(find("server", "cacertfile")),
            cert.clone(),
            find(side, "keyfile").or(cert),
        ]
    }
}

/// Each string in a file of options, under the name that `-ssl_dist_opt` has for it. The file may have funs, so it is no
/// plain term.
fn texts_in(mut rest: &str) -> Vec<(String, String)> {
    let (mut found, mut side, mut name) = (Vec::new(), "", "");
    let is_of_word = |character: char| character.is_alphanumeric() || character == '_';
    while let Some(start) = rest.find(|character| is_of_word(character) || "%\"".contains(character)) {
        rest = &rest[start..];
        if let Some(comment) = rest.strip_prefix('%') {
            rest = comment.split_once('\n').unwrap_or_default().1;
        } else if let Some(quoted) = rest.strip_prefix('"') {
            let text;
            (text, rest) = quoted.split_once('"').unwrap_or_default();
            found.push((format!("{side}_{name}"), text.into()));
        } else {
            (name, rest) = rest.split_at(rest.find(|character| !is_of_word(character)).unwrap_or(rest.len()));
            side = if ["client", "server"].contains(&name) { name } else { side };
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_options_gives_its_paths_however_it_is_laid_out() {
        let options = "\u{feff}[{server, [{certfile, \"s.pem\"}, {cacertfile,\r\n \"50% \u{e9}/ca.pem\"}]},\r\n\
            % {client, [{certfile, \"old.pem\"}]}\r\n\
            {client, [{certs_keys, [#{certfile => <<\"c.pem\">>}]}, {verify_fun, {fun a:b/3, []}}]}].";
        let found = Flags(Vec::new()).tls_files(options).map(Option::unwrap);
        assert_eq!(found, ["50% \u{e9}/ca.pem", "c.pem", "c.pem"]);
    }
}
