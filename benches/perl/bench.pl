#!/usr/bin/env perl
# Prints the nanoseconds that one turn of a workload takes, at best. Usage: bench.pl WORKLOAD TURNS [HOOK]
# A turn of `pod` is a character.
# A hook is `floor`, or a pipeline and its options; the module for one comes by -M.
use v5.26;
use warnings;

use List::Util  qw(min);
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

my ( $workload, $turns, @hook );

BEGIN {
    ( $workload, $turns, @hook ) = @ARGV;
    if ( "@hook" eq 'floor' ) {
        require DynaLoader;
        my $library = DynaLoader::dl_load_file( './perl_floor.so', 0 ) or die DynaLoader::dl_error(), "\n";
        DynaLoader::dl_install_xsub( 'install_floor', DynaLoader::dl_find_symbol( $library, 'install_floor' ) )->();
        @hook = ();
    }
}

sub work { return $_[0] + 1 }    ## no critic (RequireArgUnpacking)

my %workloads = (
    calls => sub { work($_) for 1 .. $turns },
    pod   => sub {
        require Pod::Text;
        my $parser = Pod::Text->new;
        $parser->output_string( \my $text );
        $parser->parse_file( $INC{'Pod/Escapes.pm'} );
        $turns = length $text;
    },
);

my $tracer = @hook ? Devel::Tracetap::attach( @hook, max_overhead => 100 ) : undef;
my @times;
for ( 1 .. 10 ) {
    my $start = clock_gettime(CLOCK_MONOTONIC);
    $workloads{$workload}->();
    push @times, clock_gettime(CLOCK_MONOTONIC) - $start;
}
my $summary = $tracer && $tracer->detach;
die "the tracer lost events: @{ $summary->{warnings} }\n" if $summary && $summary->{dropped};
say min(@times) * 1e9 / $turns;
