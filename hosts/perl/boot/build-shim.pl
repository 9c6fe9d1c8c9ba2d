#!/usr/bin/env perl
# Compiles Devel::Tracetap's shim for the perl that runs this, and keeps it in the first folder that can
# be written. Usage: build-shim.pl TRACETAP_PERL_FOLDER FILE_NAME FOLDER...
use v5.26;
use warnings;

use Config;
use ExtUtils::Manifest qw(manicopy maniread);
use Fcntl              qw(LOCK_EX);
use File::Copy         qw(copy);
use File::Path         qw(make_path);
use File::Temp;

# The traced program waits for this one. A build takes a few seconds, and only one that hangs takes this many.
my $PATIENCE = 300;

my ( $home, $name, @folders ) = @ARGV;
make_path( @folders[ 0 .. 0 ], { error => \my $ignored } );
make_path( $folders[1], { error => \$ignored } ) if @folders > 1 && !-w $folders[0];
my ($folder) = grep { -w } @folders or die "tracetap: cannot write to any of: @folders\n";

# Of the perls that start together, one builds and the others wait for it.
my @before = ( stat "$folder/$name" )[ 1, 9 ];
open my $turn, '<', $folder or die "tracetap: cannot read $folder: $!\n";    ## no critic (RequireBriefOpen)
local $SIG{ALRM} = sub { die "tracetap: gave up after $PATIENCE s of waiting for another perl to finish building in $folder\n" };
alarm $PATIENCE;
flock $turn, LOCK_EX;
alarm 0;
exit if -e "$folder/$name" && ( !@before || "@before" ne "@{[ ( stat _ )[ 1, 9 ] ]}" );

printf {*STDERR} "tracetap: building Devel::Tracetap for perl %vd, once\n", $^V;
my $work = File::Temp->newdir;
chdir "$home/Devel-Tracetap" or die "tracetap: cannot read $home/Devel-Tracetap: $!\n";
local $ExtUtils::Manifest::Quiet = 1;
manicopy( maniread(), "$work", 'cp' );
chdir $work or die "tracetap: cannot enter $work: $!\n";

# The program's standard input and output are its own, and a make that started it has no say in ours.
delete local @ENV{qw(MAKEFLAGS MFLAGS MAKELEVEL PERL_MM_OPT)};
local $ENV{PERL_TO_BUILD_FOR} = $^X;
my $steps   = 'exec 2>&1 </dev/null; "$PERL_TO_BUILD_FOR" Makefile.PL && exec make dynamic';
my $builder = open my $output, q{-|}, '/bin/sh', '-c', $steps or die "tracetap: cannot start sh: $!\n";    ## no critic (RequireBriefOpen)
local $SIG{ALRM} = sub {
    kill KILL => $builder;
    chdir q{/};
    die "tracetap: gave up after $PATIENCE s of waiting for make and the C compiler\n";
};
alarm $PATIENCE;
my $log = join q{}, readline $output;
close $output;
alarm 0;

my $built = "blib/arch/auto/Devel/Tracetap/Tracetap.$Config{dlext}";
my $is_kept = -e $built && copy( $built, "$folder/$name.new" ) && rename "$folder/$name.new", "$folder/$name";
my $why = -e $built ? "cannot write to $folder: $!" : "${log}tracetap: that needs make, a C compiler and perl's headers";
chdir q{/};
die "$why\n" if !$is_kept;
