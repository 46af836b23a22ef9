//! Running Burn's own cumulative ops on Kindling's scan.
