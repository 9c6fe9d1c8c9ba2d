# What the Perl host needs. scripts/need sources this.
# shellcheck shell=bash

# Perl's own tests are in no binary package, so they are taken from the source of the system's perl.
# apt is given lists of its own for that, and the system's are left as they are.
install_perl_tests() {
  local prefix=${cache:?}/perl-tests work options version folder
  [ -d "$prefix/lib" ] && return
  if ! command -v apt-get >/dev/null; then
    echo "The tests need Perl's own: please put the t/ of your perl's source, and its lib/ as built, in $prefix." >&2
    exit 1
  fi
  echo "Installing Perl's test suite from Debian's source package into $prefix"
  work=$(mktemp -d)
  mkdir -p "$work"/{lists/partial,cache,parts,lib} "$prefix"
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
    sed -n 's/.* main$/deb-src &/p' | sort -u >"$work/sources.list"
  options=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
  # The sources of other vendors may have no packages of this kind, and any revision of ours will do.
  apt-get "${options[@]}" update 2>/dev/null || true
  for version in $(apt-cache "${options[@]}" showsrc perl | sed -n "s/^Version: \($(perl -e 'printf "%vd", $^V')-\)/\1/p"); do
    (cd "$work" && apt-get "${options[@]}" source --download-only "perl=$version" 2>/dev/null) && break
  done
  tar -xf "$work"/perl_*.orig.tar.* -C "$prefix" --strip-components=1 --wildcards --no-wildcards-match-slash '*/t'
  # The tests look for every module in ../lib.
  for folder in $(perl -MConfig -e 'print "@Config{qw(privlibexp archlibexp)}"'); do
    cp -Rsn "$folder/." "$work/lib"
  done
  mv "$work/lib" "$prefix"
  rm -r "$work"
}

case $1 in
  build) install_missing make perl ;;
  test)
    install_missing perl-doc libdevel-nytprof-perl libperl-critic-perl libcoro-perl libdevel-cover-perl \
      libfuture-asyncawait-perl
    install_conda perl-5.26 perl perl=5.26
    install_conda perl-5.44 perl perl=5.44
    install_perl_tests
    ;;
  real) install_missing starman libplack-perl ;;
  bench) install_missing libdevel-nytprof-perl ;;
esac
