#!/usr/bin/env perl
use v5.26;
use warnings;
use Devel::Tracetap shop => { sold => [ item => 'text', price => 'integer' ] };

die "the probe is on\n" if $shop::sold;
my $tracer = Devel::Tracetap::attach( 'shop:::sold | counter by=args.item', duration => 600, max_events => 100 );
shop::sold( 'tea', $_ ) for 3, 4;
for my $row ( $tracer->read( reset => 1 ) ) {
    say "$row->{table} $_=$row->{key}{$_} $row->{count}" for keys %{ $row->{key} };
}
my $summary = $tracer->detach;
say "$summary->{offered} offered, $summary->{dropped} dropped, $summary->{errors} errors, $summary->{stopped}",
  @{ $summary->{warnings} }, @{ $summary->{rows} };
