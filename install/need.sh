# What the archive and the Debian package need. scripts/need sources this.
# shellcheck shell=bash

case $1 in
  test) install_missing jq man-db ;;
  dist)
    install_missing gcc erlang-nox erlang-dev elixir liblttng-ust-dev binutils dpkg jq
    if ! erlang_has 'erlang:system_info(otp_release) =:= "25"'; then
      echo "Only modules from OTP 25 load on every release: please put its erl and erlc first on the PATH." >&2
      exit 1
    fi
    install_conda glibc-2.28 ../x86_64-conda-linux-gnu/sysroot/sbin/ldconfig sysroot_linux-64=2.28 libgcc
    install_missing gcc-aarch64-linux-gnu
    install_conda glibc-2.28-aarch64 ../aarch64-conda-linux-gnu/sysroot/sbin/ldconfig sysroot_linux-aarch64=2.28
    [ -d "$(rustc --print target-libdir --target aarch64-unknown-linux-gnu)" ] || rustup target add aarch64-unknown-linux-gnu
    ;;
  arm)
    install_missing qemu-user libc6-dev-arm64-cross
    # Debian's own programs for Arm, which are unpacked apart from the system's.
    arm=${cache:?}/arm64
    if [ ! -d "$arm/usr" ]; then
      echo "Unpacking Debian's Erlang, Python and Perl for Arm into $arm"
      mkdir -p "$arm"/apt/{lists,archives}/partial && touch "$arm/apt/status"
      apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$arm/apt")
      apt+=(-o "Dir::State::status=$arm/apt/status" -o "Dir::Cache=$arm/apt")
      "${apt[@]}" update
      "${apt[@]}" install -y --download-only --no-install-recommends erlang-base erlang-runtime-tools python3 perl
      for package in "$arm"/apt/archives/*.deb; do dpkg-deb -x "$package" "$arm"; done
    fi
    ;;
esac
