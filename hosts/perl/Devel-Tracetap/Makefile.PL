use v5.26;
use warnings;

use Config;
use Cwd qw(abs_path);
use ExtUtils::MakeMaker;
use File::Basename qw(basename dirname);
use File::Spec;

# The folder of tracetap's library for Perl: as given, above this one, or beside the command.
sub tracetap_folder {
    my @commands = grep { -x } map { "$_/tracetap" } File::Spec->path;
    my @folders  = ( $ENV{TRACETAP_PERL} // (), q{..}, map { dirname( abs_path($_) ) . '/lib/perl' } @commands );
    my ($folder) = grep { -e "$_/libtracetap_perl.so" } @folders;
    return abs_path($folder) if $folder;
    die "Devel::Tracetap needs tracetap: build that, and put its command on the PATH.\n";
}

# The library and the stock backends are installed with the module, which then needs nothing else.
# They are linked into this folder first, since make cannot name a path that has a space.
sub native_files {
    my $folder = tracetap_folder();
    opendir my $stock, "$folder/../tracetap/priv" or die "cannot read tracetap's backends: $!\n";
    my @backends = grep { /\Alibtracetap_(?!erlang)\w+[.]so\z/xms } readdir $stock;
    my %files;
    mkdir 'native';
    for my $file ( "$folder/libtracetap_perl.so", map { "$folder/../tracetap/priv/$_" } @backends ) {
        my $link = 'native/' . basename($file);
        unlink $link;
        symlink $file, $link or die "cannot make $link: $!\n";
        $files{$link} = '$(INST_ARCHAUTODIR)/' . basename($file);
    }
    return %files;
}

# A perl from conda names the compiler and the system root that built it, which are seldom installed.
sub compiler {
    my ($named) = split q{ }, $Config{cc};
    return if grep { -x } $named, map { "$_/$named" } File::Spec->path;
    my %flags = map { uc $_ => $Config{$_} =~ s/--sysroot[= ]\S+//gxmsr } qw(ccflags cccdlflags lddlflags);
    return ( %flags, CC => 'cc', LD => 'cc' );
}

WriteMakefile(
    NAME             => 'Devel::Tracetap',
    VERSION_FROM     => 'lib/Devel/Tracetap.pm',
    ABSTRACT_FROM    => 'lib/Devel/Tracetap.pm',
    LICENSE          => 'mit',
    MIN_PERL_VERSION => '5.026',
    H                => [ glob 'src/*.h' ],
    INC              => '-idirafter src/fallback',
    PM               => { 'lib/Devel/Tracetap.pm' => '$(INST_LIB)/Devel/Tracetap.pm', native_files() },
    clean            => { FILES => 'native' },
    compiler(),
);
