// For `--precision f16`: what the operands of a product are stored as. Sums stay f32.
enable f16;
alias Operand = f16;
