#!/usr/bin/env perl
# Prints how often NYTProf saw each sub called, a line for each, under the name that tracetap gives it.
use v5.26;
use warnings;

use Devel::NYTProf::Data;

my $profile = Devel::NYTProf::Data->new( { filename => shift, quiet => 1 } );
my %calls;
for my $sub ( values %{ $profile->subname_subinfo_map } ) {

    # It counts a call of an `import` that does not exist, as one of a nameless XS sub.
    next if $sub->subname =~ /::__ANON__\z/xms;

    # It tells a package's anonymous subs and BEGIN blocks apart by their lines.
    $calls{ $sub->subname =~ s/(?<=::BEGIN)\@.*|(?<=::__ANON__)\[.*//xmsr } += $sub->calls;
}
say "$_\t$calls{$_}" for grep { $calls{$_} } sort keys %calls;
