use v5.26;
use warnings;

use Config;
use ExtUtils::MakeMaker;
use File::Spec;

# A perl from conda names the compiler and the system root that built it, which are seldom installed.
sub compiler {
    my ($named) = split q{ }, $Config{cc};
    return if grep { -x } $named, map { "$_/$named" } File::Spec->path;
    my %flags = map { uc $_ => $Config{$_} =~ s/--sysroot[= ]\S+//gxmsr } qw(ccflags cccdlflags lddlflags);
    return ( %flags, CC => 'cc', LD => 'cc' );
}

# The command that puts tracetap's library and the stock backends in a folder. A tarball has them ready.
sub libraries_into {
    my ($folder) = @_;
    my $builder = '../../../scripts/libraries';
    return "install -C -D -t $folder native/*.so" if -d 'native';
    return "$builder perl $folder"                if -x $builder;
    return q{@echo "This copy lacks tracetap's libraries: install Devel::Tracetap from its tarball, or in a checkout." >&2; false};
}

# They are installed with the module, which then needs nothing else, and `make dist` packs them.
sub MY::postamble {
    return <<~"MAKE";
        pure_all ::
        \t${\ libraries_into('$(INST_ARCHAUTODIR)') }

        distdir : dist_libraries

        dist_libraries : create_distdir distmeta
        \t${\ libraries_into('$(DISTVNAME)/native') }
        \tcd \$(DISTVNAME) && ls native/*.so >>MANIFEST
        MAKE
}

WriteMakefile(
    NAME             => 'Devel::Tracetap',
    VERSION_FROM     => 'lib/Devel/Tracetap.pm',
    ABSTRACT_FROM    => 'lib/Devel/Tracetap.pm',
    LICENSE          => 'mit',
    MIN_PERL_VERSION => '5.026',
    H                => [ glob 'src/*.h' ],
    INC              => '-idirafter src/fallback',

    # To bind a symbol at its first use takes kilobytes of stack, and may happen within an event.
    dynamic_lib => { OTHERLDFLAGS => '-Wl,-z,now' },
    compiler(),
);
