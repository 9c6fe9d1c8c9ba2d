package Devel::Tracetap::Shim;

# Finds the XS shim that fits this perl, and loads it. Like Devel::Tracetap, it loads no module.
use v5.26;

# What is made of the paths below is tracetap's own, or the user's own cache.
sub _trusted {
    my ($path)    = @_;
    my ($trusted) = $path =~ /(.*)/xms;
    return $trusted;
}

# Perl refuses a shim that was compiled for another build by exiting, so the name tells builds apart.
sub _file_name {
    my ($home)  = @_;
    my $program = readlink('/proc/self/exe') // $^X;
    my $sum     = 0;
    my $build   = join "\0", $program, $home, Internals::V();
    $sum = ( $sum * 65_599 + $_ ) % 4_294_967_291 for unpack 'C*', $build;
    return sprintf 'perl-%vd-%08x.so', $^V, $sum;
}

# Where shims are kept: beside the command, and for those who cannot write there, in their cache.
sub _folders {
    my ($home) = @_;
    my $cache = $ENV{XDG_CACHE_HOME} || ( $ENV{HOME} && "$ENV{HOME}/.cache" );
    return "$home/shims", $cache && !${^TAINT} ? "$cache/tracetap/perl-shims" : ();
}

sub _is_usable {
    my ( $shim, $home ) = @_;

    # An upgrade keeps the time at which the file was written, so this is the time at which it came here.
    my $source = ( stat "$home/Devel-Tracetap/MANIFEST" )[10] // 0;
    my ( $owner, $built ) = ( stat $shim )[ 4, 9 ];
    return defined $built && $built >= $source && ( $owner == $> || index( $shim, "$home/" ) == 0 );
}

# It takes another process, since MakeMaker loads a great deal.
sub _build {
    my ( $home, $name ) = @_;
    die "Devel::Tracetap has not been built for this perl; run once, without -T: $^X -I$home -MDevel::Tracetap -e1\n"
      if ${^TAINT};
    local $? = 0;
    local $SIG{CHLD} = 'DEFAULT';
    delete local @ENV{qw(PERL5OPT PERL5DB)};
    system {$^X} $^X, "$home/build-shim.pl", $home, $name, _folders($home);
    return;
}

# Returns the folder's absolute path, since the program may change its working directory.
sub load {
    my ($given) = @_;
    opendir my $handle, $given or die "cannot read $given: $!\n";
    my $home = _trusted( readlink( '/proc/self/fd/' . fileno $handle ) // $given );
    closedir $handle;

    my $name = _file_name($home);
    my $find = sub { ( grep { _is_usable( $_, $home ) } map { _trusted("$_/$name") } _folders($home) )[0] };
    my $shim = $find->() // do { _build( $home, $name ); $find->() } // die "Devel::Tracetap could not be built for $^X\n";

    DynaLoader::boot_DynaLoader('XSLoader') if !defined &DynaLoader::dl_error;
    my $library = DynaLoader::dl_load_file( $shim, 0 );
    my $boot    = $library && DynaLoader::dl_find_symbol( $library, 'boot_Devel__Tracetap' );
    die "cannot load $shim: ${\ DynaLoader::dl_error() }\n" if !$boot;
    DynaLoader::dl_install_xsub( 'Devel::Tracetap::bootstrap', $boot, $shim )->('Devel::Tracetap');
    return $home;
}

1;
